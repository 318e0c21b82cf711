import copy

import pytest
import torch
from torch import nn

from monai_semiweak.engine.training.optimisers import STEP_SIZE, Muon, orthogonalised


@pytest.mark.parametrize("shape", [(16, 144), (64, 32)])
def test_orthogonalising_approaches_the_polar_factor(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0)) * torch.linspace(0.2, 2, shape[0])[:, None]
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    ours = orthogonalised(matrix).float()
    assert torch.cosine_similarity(ours.flatten(), (left @ right).flatten(), 0) > 0.97
    assert 0.6 < torch.linalg.svdvals(ours).min() < torch.linalg.svdvals(ours).max() < 1.25


def step(network, optimizer):
    network(torch.randn(2, 16, 8, 8, generator=torch.Generator().manual_seed(1))).square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()


def test_kernels_take_an_orthogonal_step_and_the_rest_adamws():
    torch.manual_seed(0)
    ours = nn.Conv2d(16, 16, 3).to(memory_format=torch.channels_last)
    theirs, before = copy.deepcopy(ours), ours.weight.detach().clone()
    step(ours, Muon(list(ours.parameters()), 0.01, 0.0))
    step(theirs, torch.optim.AdamW(theirs.parameters(), 0.01, weight_decay=0))
    torch.testing.assert_close(ours.bias, theirs.bias)
    moved = (ours.weight - before).detach()
    assert (moved * (theirs.weight - before)).sum() > 0
    assert torch.linalg.svdvals(moved.flatten(1)) == pytest.approx(0.01 * STEP_SIZE * 12, rel=0.4)


def test_a_step_that_overflows_leaves_no_trace():
    torch.manual_seed(0)
    ours = nn.Conv2d(16, 16, 3)
    plain, images = copy.deepcopy(ours), torch.randn(2, 16, 8, 8, generator=torch.Generator().manual_seed(1))
    optimizer, scaler = Muon(list(ours.parameters()), 0.01, 0.1), torch.amp.GradScaler("cpu")
    for factor in 1, torch.inf, 1:
        scaler.scale(factor * ours(images).square().mean()).backward()
        scaler.unscale_(optimizer)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
    optimizer = Muon(list(plain.parameters()), 0.01, 0.1)
    for _ in range(2):
        step(plain, optimizer)
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


def test_the_factor_speeds_up_only_adamws_part():
    torch.manual_seed(0)
    ours = nn.Conv2d(16, 16, 3)
    plain, theirs = copy.deepcopy(ours), copy.deepcopy(ours)
    step(ours, Muon(list(ours.parameters()), 0.01, 0.2, adamw_factor=4))
    step(plain, Muon(list(plain.parameters()), 0.01, 0.2))
    step(theirs, torch.optim.AdamW(theirs.parameters(), 0.04, weight_decay=0.05))
    torch.testing.assert_close((ours.weight, ours.bias), (plain.weight, theirs.bias))
