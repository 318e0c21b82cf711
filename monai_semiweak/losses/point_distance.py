"""Regression of each class's distance to its points (appendix C.5)."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from monai_semiweak.annotations.targets import Targets
from monai_semiweak.losses.candidate import masked_mean
from monai_semiweak.losses.implied import all_points
from monai_semiweak.losses.loss import Loss
from monai_semiweak.uploading import upload


def euclidean_distances(points: np.ndarray) -> np.ndarray:
    """The distance in voxels to the nearest point of each map in `points`, (N, *spatial). Each must hold one."""
    return np.array([ndimage.distance_transform_edt(~one) for one in points], np.float32).reshape(points.shape)


def geodesic_distances(points: Tensor, images: Tensor, contrast: float = 10.0, rounds: int = 2) -> Tensor:
    """The cheapest path along the grid to a point, (N, *spatial), through `images`, (N, channels, *spatial).

    A step costs the root of 1 plus the mean square of `contrast` times the change in intensity. Each round sweeps
    every axis both ways, and so allows a path one more straight run along each.
    """
    travelled = []
    for axis in range(2, images.ndim):
        changes = images.float().diff(dim=axis, prepend=images.narrow(axis, 0, 1).float())
        travelled.append((1 + (contrast * changes).square().mean(1)).sqrt().cumsum(axis - 1))
    distances = torch.where(points, 0.0, torch.inf)
    for axis, cost in list(enumerate(travelled, 1)) * rounds:
        forwards = (distances - cost).cummin(axis).values + cost
        distances = (forwards + cost).flip(axis).cummin(axis).values.flip(axis) - cost
    return distances


class PointDistanceLoss(Loss):
    """Squared error between a branch's output and each class's distance map, scaled so that its largest value is 1.

    A mask's components count as points. A class with no point in an image is left out.

    Args:
        contrast: 0 for Euclidean distances; otherwise see `geodesic_distances`.
    """

    def __init__(self, *, contrast: float = 0.0, include_background: bool = False) -> None:
        super().__init__()
        self.contrast, self.include_background = contrast, include_background

    def forward(
        self, output: Tensor, targets: Targets, image: Tensor | None = None, mask: Tensor | None = None
    ) -> Tensor:
        """`output` is (B, C, *spatial). Geodesic distances need the `image`. `mask` says which voxels count."""

        def to_device(array: np.ndarray) -> Tensor:
            return upload(torch.from_numpy(array), output.device)

        points = all_points(targets, self.include_background)
        held = points.any(tuple(range(2, points.ndim)))
        images, labels = map(to_device, np.nonzero(held))
        if not self.contrast:
            distances = to_device(euclidean_distances(points[held]))
        elif image is None:
            raise ValueError("geodesic distances need the image")
        else:
            distances = geodesic_distances(to_device(points[held]), image.detach()[images], self.contrast)
        distances = distances / distances.amax(list(range(1, distances.ndim)), keepdim=True).clamp(min=1)
        counted = torch.ones_like(distances, dtype=torch.bool) if mask is None else mask[images, 0]
        return masked_mean((output[images, labels].float() - distances).square(), counted)
