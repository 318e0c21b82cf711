import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from monai_semiweak.losses.candidate import FEW_VOXELS, candidate_losses
from monai_semiweak.losses.edge import CONTRAST, OFFSETS_A_STEP, REACH, edge_loss


def test_balancing_lifts_small_structures_to_the_largest_and_never_the_background():
    labels = torch.tensor([0] * 300 + [1] * 90 + [2] * 10).view(1, 20, 20)
    logits = torch.randn(1, 3, 20, 20, generator=torch.Generator().manual_seed(0))
    weights = torch.tensor([1, 1, ((90 + FEW_VOXELS) / (10 + FEW_VOXELS)) ** 0.5])
    ours, _ = candidate_losses(logits.softmax(1), F.one_hot(labels).movedim(-1, 1).bool(), balance=0.5)
    assert ours == pytest.approx(F.cross_entropy(logits, labels, weights).item(), rel=1e-5)


@pytest.mark.parametrize("shape", [(9, 8), (7, 6, 8)])
def test_the_edge_loss_is_its_sum_over_pairs(shape):
    torch.manual_seed(0)
    probabilities, image = torch.randn(3, *shape).softmax(0), torch.randn(2, *shape) / 3
    mask, means = torch.rand(shape) < 0.8, []
    for offset in np.random.default_rng(1).integers(-REACH, REACH + 1, (OFFSETS_A_STEP, len(shape))):
        terms = []
        for a in itertools.product(*map(range, shape)):
            b = tuple(np.add(a, offset))
            if min(b) >= 0 and np.less(b, shape).all() and mask[a] and mask[b]:
                likeness = torch.exp(-(image[:, *a] - image[:, *b]).square().mean() / (2 * CONTRAST**2))
                terms.append(likeness * (1 - probabilities[:, *a] @ probabilities[:, *b]))
        means.append(np.mean(terms))
    ours = edge_loss(probabilities[None], image[None], mask[None, None], np.random.default_rng(1))
    assert ours == pytest.approx(np.mean(means), rel=1e-4)
