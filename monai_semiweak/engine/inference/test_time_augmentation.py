"""Test-time augmentation: a second opinion on each window, turned and scaled a little."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from monai_semiweak.transforms.spatial import Geometry, random_linear


def fixed_turns(count: int, geometry: Geometry, spacing: Sequence[float]) -> list[np.ndarray]:
    """The same linear maps every time, milder than training's. Each is followed by its inverse, so none leans."""
    mild = Geometry(min(0.6 * geometry.rotation, 18), 0.6 * geometry.zoom, 0.6 * geometry.stretch)
    rng = np.random.default_rng(0)
    turns: list[np.ndarray] = []
    while len(turns) < count:
        turn = random_linear(mild, spacing, rng)
        turns += [turn, np.linalg.inv(turn)]
    return turns[:count]


def predict_turned(predict: Callable[[Tensor], Tensor], windows: Tensor, turn: np.ndarray) -> Tensor:
    """Probabilities on the windows' own grid. They add up to 0 where the turned view did not reach."""
    return _warp(predict(_warp(windows, turn)), np.linalg.inv(turn))


def _warp(images: Tensor, linear: np.ndarray) -> Tensor:
    # affine_grid wants coordinates from -1 to 1, last axis first.
    size = np.array(images.shape[2:])
    theta = np.pad((linear * size / size[:, None])[::-1, ::-1], ((0, 0), (0, 1)))
    grid = F.affine_grid(images.new_tensor(theta)[None], [1, *images.shape[1:]], align_corners=False)
    return F.grid_sample(images, grid.expand(len(images), *grid.shape[1:]), align_corners=False)
