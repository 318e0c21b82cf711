"""A scan as a stack of slices along one of its file's axes, on the grid that a model sees."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from monai_semiweak.data.patches.preprocessing import Grid, Normalisation, Preprocessing
from monai_semiweak.data.scan import Scan, slice_axis
from monai_semiweak.engine.inference.model import Model


def annotated_slices(drawn: np.ndarray, axis: int) -> np.ndarray:
    """True for each slice that is drawn nearly throughout. An annotated slice may have small gaps."""
    return 4 * np.count_nonzero(drawn, tuple({0, 1, 2} - {axis})) > 3 * drawn.size / drawn.shape[axis]


@dataclass(frozen=True, eq=False)
class Stack:
    """`image` is preprocessed, and lies on `grid`. `axis` is the file's."""

    image: Tensor
    grid: Grid
    axis: int

    @classmethod
    def of(cls, scan: Scan, model: Model | None, axis: int | None) -> Stack:
        preprocessing = model.preprocess if model else Preprocessing((Normalisation(),) * len(scan.voxels))
        return cls(*preprocessing(scan), slice_axis(scan.shape, scan.spacing) if axis is None else axis)

    @property
    def grid_axis(self) -> int:
        return self.grid.axes.index(self.axis)

    @property
    def nearest(self) -> Tensor:
        """For each of the file's slices, the grid's slice that holds its centre."""
        own, resampled = self.grid.oriented[self.grid_axis], self.grid.shape[self.grid_axis]
        nearest = (2 * torch.arange(own) + 1) * resampled // (2 * own)
        return nearest.flip(0) if self.grid_axis in self.grid.flips else nearest

    def slices(self, volume: Tensor) -> Tensor:
        """(channels, *grid.shape) as (slices, channels, height, width), without a copy."""
        return volume.movedim(self.grid_axis + 1, 0)
