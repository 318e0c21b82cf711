import numpy as np
import pytest
import torch
from monai.inferers import sliding_window_inference

from monai_semiweak.engine.inference.windows import blend


@pytest.mark.parametrize("seed", range(12))
def test_windows_are_blended_as_monai_blends_them(seed):
    rng, dims = np.random.default_rng(seed), 2 + seed % 2
    shape, window, overlap = rng.integers(3, 30, dims), rng.integers(4, 16, dims).tolist(), rng.choice([0, 0.25, 0.5])
    images = torch.tensor(rng.random((2, 3, *shape), np.float32))

    def predict(windows):  # It depends on where a voxel lies in its window.
        return windows.cumsum(2).cumsum(-1)

    expected = sliding_window_inference(images, window, 1, predict, overlap, mode="gaussian", sigma_scale=0.25)
    torch.testing.assert_close(blend(images, predict, window, overlap), expected)
