import copy

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from benchmarks import plain
from monai_semiweak import networks
from monai_semiweak.engine.hardware import place
from monai_semiweak.engine.inference.frozen_network import _fold_batch_norm
from monai_semiweak.networks.cpu import shortcuts, tuning, winograd

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*:DeprecationWarning", "ignore::torch.jit.TracerWarning")
CPU, CONVOLVE = torch.device("cpu"), {2: F.conv2d, 3: F.conv3d}


def assert_agree(ours, exact, inputs, exact_inputs=None, limit=2e-5):
    """In value and in every gradient."""
    upstream = torch.randn_like(ours)
    found = ours, *torch.autograd.grad(ours, inputs, upstream)
    expected = exact, *torch.autograd.grad(exact, exact_inputs or inputs, upstream.to(exact.dtype))
    for one, other in zip(found, expected, strict=True):
        assert one.shape == other.shape and (one - other).norm() <= limit * other.norm()


@pytest.fixture
def calls(monkeypatch):
    """Winograd's convolutions, on any CPU and at any width."""
    seen, convolve = [], winograd.convolve
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    monkeypatch.setattr(tuning, "WINOGRAD_CHANNELS", {2: 0, 3: 0})
    monkeypatch.setattr(tuning, "WINOGRAD_TILES", 1)
    monkeypatch.setattr(winograd, "convolve", lambda *arguments: seen.append(1) or convolve(*arguments))
    return seen


@pytest.mark.parametrize("seed", range(30))
def test_any_size_and_any_cut_into_pieces_gives_torchs_convolution(seed, monkeypatch):
    torch.manual_seed(seed)
    rng, dims = np.random.default_rng(seed), 2 + seed % 2
    monkeypatch.setattr(winograd, "ROWS_A_THREAD", rng.choice([1, 300, 3000, 10**6]))
    monkeypatch.setattr(winograd, "BLOCK_VALUES", 1)
    inputs, outputs = rng.choice([1, 5, 16]), rng.choice([1, 7, 70])
    shapes = (rng.integers(1, 5), inputs, *rng.integers(1, 19, dims)), (outputs, inputs, *[3] * dims), (outputs,)
    tensors = [torch.randn(*shape, requires_grad=True) for shape in shapes]
    assert_agree(winograd.convolve(*tensors), CONVOLVE[dims](*(one.double() for one in tensors), padding=1), tensors)


@pytest.mark.parametrize(
    ("mode", "coarse", "fine"),
    [
        ("bilinear", (4, 6), (8, 12)),
        ("bilinear", (13, 1), (25, 2)),
        ("nearest", (2, 3, 4), (4, 6, 8)),
        ("nearest", (1, 4, 3), (1, 7, 5)),
    ],
)
@pytest.mark.parametrize("piece", [1, 20, 1000])
def test_convolving_before_enlarging_gives_the_same(mode, coarse, fine, piece, monkeypatch):
    monkeypatch.setattr(shortcuts, "PIECE_VOXELS", piece)
    torch.manual_seed(0)
    shapes = (6, 8, *[3] * len(fine)), (6,), (2, 3, *fine), (2, 5, *coarse)
    weight, bias, skip, small = tensors = [torch.randn(shape, requires_grad=True) for shape in shapes]
    joined = torch.cat([skip, F.interpolate(small, fine, mode=mode)], 1)
    assert_agree(
        shortcuts.convolve_before_enlarging(*tensors, mode),
        CONVOLVE[len(fine)](joined, weight, bias, padding=1),
        tensors,
    )


@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        ("ThesisUNet3D", (4, 8, 6)),
        ("ThesisUNet3D", (8, 8)),
        ("ThesisUNet2D", (9, 12)),
        ("ThesisUNet2D", (4, 6, 5)),
        ("LightUNet", (8, 12)),
        ("LightUNet", (4, 8, 12)),
    ],
)
def test_a_placed_network_learns_and_predicts_as_it_does_in_float64(kind, shape, calls):
    torch.manual_seed(0)
    network, image = getattr(networks, kind)(len(shape), 1, 3, channels=(8, 16, 16)), torch.randn(2, 1, *shape)
    exact = copy.deepcopy(network).double()
    place(network, CPU)
    # A scale that the next norm undoes has no gradient to compare.
    weights = ([weight for weight in one.parameters() if weight.numel() > 1] for one in (network, exact))
    assert_agree(network(image), exact(image.double()), *weights, limit=2e-3)
    assert calls
    folded, expected = place(_fold_batch_norm(network.eval()), CPU), exact.eval()(image.double()).float()
    for predictor in folded, torch.jit.script(folded), torch.jit.trace(folded, image):
        torch.testing.assert_close(predictor(image), expected, rtol=1e-3, atol=1e-4)
    assert folded(image[:0]).shape == (0, 3, *shape)


def test_the_benchmarks_baseline_and_fitted_windows_keep_torchs_kernels(calls):
    image = torch.randn(2, 2, 16, 16)
    plain.unet_features(networks.ThesisUNet2D(in_channels=2, channels=(8, 16)), image)
    place(networks.LightUNet(2, 2, 3), CPU).eval()(image)
    assert not calls
