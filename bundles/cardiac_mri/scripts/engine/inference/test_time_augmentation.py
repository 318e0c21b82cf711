"""Test-time augmentation: a second opinion on each window, turned and scaled a little."""

from collections.abc import Callable

import numpy as np
from torch import Tensor
from torch.nn import functional as F


def predict_turned(predict: Callable[[Tensor], Tensor], windows: Tensor, turn: np.ndarray) -> Tensor:
    """Probabilities on the windows' own grid. They add up to 0 where the turned view did not reach."""
    return _warp(predict(_warp(windows, turn)), np.linalg.inv(turn))


def _warp(images: Tensor, linear: np.ndarray) -> Tensor:
    # affine_grid wants coordinates from -1 to 1, last axis first.
    size = np.array(images.shape[2:])
    theta = np.pad((linear * size / size[:, None])[::-1, ::-1], ((0, 0), (0, 1)))
    grid = F.affine_grid(images.new_tensor(theta)[None], [1, *images.shape[1:]], align_corners=False)
    return F.grid_sample(images, grid.expand(len(images), *grid.shape[1:]), align_corners=False)
