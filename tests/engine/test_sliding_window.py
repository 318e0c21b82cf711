import numpy as np
import pytest
import torch
from monai.inferers import sliding_window_inference
from torch.nn import functional as F

from monai_semiweak.data.patches import labelling
from monai_semiweak.data.patches.labelling import resized_labels
from monai_semiweak.engine.inference.sliding_window import SlidingWindow
from monai_semiweak.engine.inference.windows import blend
from monai_semiweak.networks import LightUNet


@pytest.mark.parametrize("seed", range(12))
def test_windows_are_blended_as_monai_blends_them(seed):
    rng, dims = np.random.default_rng(seed), 2 + seed % 2
    shape, window, overlap = rng.integers(3, 30, dims), rng.integers(4, 16, dims).tolist(), rng.choice([0, 0.25, 0.5])
    images = torch.tensor(rng.random((2, 3, *shape), np.float32))

    def predict(windows):  # It depends on where a voxel lies in its window.
        return windows.cumsum(2).cumsum(-1)

    expected = sliding_window_inference(images, window, 1, predict, overlap, mode="gaussian", sigma_scale=0.25)
    torch.testing.assert_close(blend(images, predict, window, overlap), expected)


@pytest.mark.parametrize("seed", range(24))
def test_interpolating_only_the_borders_gives_the_labels_of_interpolating_everything(seed, monkeypatch):
    for name in "BLOCK", "SLAB", "POINTS":
        monkeypatch.setattr(labelling, name, 300)
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 14, 3)
    size = np.where(rng.random(3) < 0.3, shape, rng.integers(1, 30, 3)).tolist()
    blobs = F.interpolate(torch.tensor(rng.random((1, 5, 3, 3, 3), np.float32)), shape.tolist(), mode="trilinear")[0]
    given = (255 * blobs).byte() if seed % 2 else blobs
    everywhere = F.interpolate(given[None].double(), size, mode="trilinear")[0]
    chosen = everywhere.gather(0, torch.tensor(resized_labels(given, size)).long()[None])[0]
    torch.testing.assert_close(chosen, everywhere.amax(0), rtol=1e-5, atol=0)  # which allows for ties


@pytest.mark.parametrize("shape, window", [((6, 160, 160), (256, 256)), ((40, 112, 112), (40, 112, 112))])
def test_air_is_left_out_but_not_a_lone_voxel_in_it(shape, window):
    torch.manual_seed(0)
    network, seen = LightUNet(len(window), 1, 3, (4, 4)).eval(), []
    for weight in network.parameters():
        weight.data.abs_()
    network.head.weight.data.mul_(torch.tensor([-0.2, 0, 0.2]).view(-1, *[1] * (len(window) + 1)))
    network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].numel()))
    image = torch.zeros(1, 1, *shape)
    image[..., 50:60, 50:60], image[..., 3, 70, 41] = 1, 9
    whole = SlidingWindow(3, window)(image, network).int()
    seen.clear()
    found = SlidingWindow(3, window, size_unit=(2,) * len(window))(image, network).int()
    inner = ..., slice(42, 78), slice(33, 68)
    assert sum(seen) < 0.6 * image.numel() and (found - whole)[inner].abs().max() <= 2
    assert found[0, 2, 3, 70, 41] > found[0, 2, 3, 5, 5] + 10
    assert (found - whole)[:, :, shape[0] // 2, 10:18, 10:18].abs().max() <= 2


def test_only_a_slice_where_nothing_is_seen_is_spared_its_other_views():
    seen = []

    def network(slices):
        seen.append(len(slices))
        return torch.cat([torch.zeros_like(slices), slices], 1)

    image = torch.full((1, 1, 5, 8, 8), -10.0)
    image[0, 0, 2, 1, 1] = -5  # less than 1%
    assert SlidingWindow(2, (8, 8), mirror_axes=(0, 1))(image, network)[0, 1].sum() == 2
    assert seen == [5, 1, 1]


@pytest.mark.parametrize("seed", range(8))
def test_slabs_windows_and_air_cover_every_voxel_once(seed, monkeypatch):
    monkeypatch.setattr("monai_semiweak.engine.inference.sliding_window.SLAB_VALUES", 1)
    rng, dims = np.random.default_rng(seed), 2 + seed % 2
    image = torch.full((1, 2, 90, *rng.integers(100, 130, 2)), -2.0)
    image[0, 1, 60 : rng.integers(61, 91), 3:30, -40:] = torch.tensor(rng.normal(size=(27, 40)))
    inferer = SlidingWindow(2, (32,) * dims, rng.choice([0, 0.125, 0.25]), size_unit=(4,) * dims)
    found = inferer(image, lambda windows: windows)
    assert (found - 255 * image.softmax(1)).abs().max() < 1.01
