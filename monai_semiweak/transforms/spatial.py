"""Batched affine views of images and their annotation, in 2D and 3D.

A view is a homogeneous matrix from its own voxel indices to those of its source, and a size.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from monai_semiweak.annotations import Annotation, Region
from monai_semiweak.annotations.instances import Instance
from monai_semiweak.annotations.targets import Targets, place


@dataclass(frozen=True)
class Geometry:
    """How far a random view may depart from a plain crop.

    Attributes:
        rotation: the largest angle in degrees, in each plane.
        zoom: the logarithm of the scale is within ± this.
        stretch: the same, for each axis by itself.
        prob: the share of views that are rotated and scaled.
        mirror_axes: each is flipped half of the time.
        transpose: whether the last two axes swap half of the time, which with flips gives quarter turns.
    """

    rotation: float = 0.0
    zoom: float = 0.0
    stretch: float = 0.0
    prob: float = 1.0
    mirror_axes: tuple[int, ...] = ()
    transpose: bool = False


def random_linear(geometry: Geometry, spacing: Sequence[float], rng: np.random.Generator) -> np.ndarray:
    """The linear part of a view. Rotations are true ones in millimetres, whatever the spacing."""
    dims = len(spacing)
    linear = np.diag([-1.0 if axis in geometry.mirror_axes and rng.random() < 0.5 else 1.0 for axis in range(dims)])
    if geometry.transpose and rng.random() < 0.5:
        linear[[-2, -1]] = linear[[-1, -2]]
    if rng.random() >= geometry.prob:
        return linear
    turn = np.diag(np.exp(geometry.zoom * rng.uniform(-1, 1) + geometry.stretch * rng.uniform(-1, 1, dims)))
    for plane in itertools.combinations(range(dims), 2):
        angle = np.radians(geometry.rotation * rng.uniform(-1, 1))
        rotation = np.eye(dims)
        rotation[np.ix_(plane, plane)] = [[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]
        turn = rotation @ turn
    return (turn * np.array(spacing) / np.array(spacing)[:, None]) @ linear


def view_matrix(linear: np.ndarray, centre: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """The view of this size around `centre`. Its offset is whole, so that a plain crop interpolates nothing."""
    matrix = np.eye(len(size) + 1)
    matrix[:-1, :-1] = linear
    matrix[:-1, -1] = np.floor(centre - linear @ (np.array(size) - 1) / 2 + 0.5)
    return matrix


def footprint(matrix: np.ndarray, size: Sequence[int], shape: Sequence[int]) -> Region:
    """The part of a source of this shape that a view can touch."""
    corners = np.array(list(itertools.product(*((-0.5, length - 0.5) for length in size))))
    reached = corners @ matrix[:-1, :-1].T + matrix[:-1, -1]
    start = np.clip(np.floor(reached.min(0)), 0, np.array(shape) - 1).astype(int)
    stop = np.clip(np.ceil(reached.max(0)) + 1, start + 1, shape).astype(int)
    return Region(tuple(start.tolist()), tuple(stop.tolist()))


class Warp:
    """One view each of a batch of sources, which may differ in shape. Padding is zero, and unannotated."""

    def __init__(
        self,
        matrices: Sequence[np.ndarray],
        shapes: Sequence[Sequence[int]],
        size: Sequence[int],
        device: torch.device | str = "cpu",
    ) -> None:
        self.size, self.device = tuple(size), device
        self.windows = [footprint(matrix, size, shape) for matrix, shape in zip(matrices, shapes, strict=True)]
        self.matrices = np.stack(matrices).astype(float)
        self.matrices[:, :-1, -1] -= [window.start for window in self.windows]
        self.extent = np.max([window.shape for window in self.windows], 0)
        self.grid = self._grid()

    def images(self, sources: Sequence[np.ndarray], mode: str = "bilinear") -> Tensor:
        """(B, channels, *size) from arrays of shape (channels, *spatial). Only the views' footprints are read."""
        crops = [source[(slice(None), *window.key)] for source, window in zip(sources, self.windows)]
        return self._sample(crops, mode)

    def index(self, annotations: Sequence[Annotation]) -> tuple[Tensor, Tensor]:
        """The views' rows of their annotations' tables, (B, *size), and where they are not padding."""
        unannotated = annotations[0].num_classes
        crops = [annotation.index[window.key] for annotation, window in zip(annotations, self.windows)]
        shifted = self._sample([crop[None].astype(np.int16) + 1 for crop in crops], "nearest")[:, 0].long()
        index = torch.where(shifted > 0, shifted - 1, unannotated)
        # The nearest voxel alone would step over thin marks, so each is also carried forward to where it lands.
        voxels, labels = (self._upload(np.concatenate(part)) for part in zip(*self._landings(crops, unannotated)))
        landed = torch.full_like(index, -1).view(-1).scatter_reduce(0, voxels, labels, "amax").view_as(index)
        return torch.where((index >= unannotated) & (landed >= 0), landed, index), (shifted > 0) | (landed >= 0)

    def targets(self, annotations: Sequence[Annotation]) -> tuple[Targets, Tensor]:
        """The views' annotation, and where they are not padding, (B, 1, *size)."""

        def find_weak() -> Iterator[Instance]:
            for image, (annotation, window) in enumerate(zip(annotations, self.windows)):
                for presence in annotation.crop(window).presences:
                    yield from place(presence, image, np.linalg.inv(self.matrices[image]), self.size)

        index, inside = self.index(annotations)
        return Targets.from_index(index, annotations, find_weak), inside[:, None]

    def _landings(self, crops: Sequence[np.ndarray], unannotated: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for image, (crop, to_view) in enumerate(zip(crops, np.linalg.inv(self.matrices))):
            marked = crop < unannotated
            positions = np.nonzero(marked) if not marked.all() else (np.empty(0, int),) * crop.ndim
            moved = np.rint(to_view[:-1, :-1] @ np.stack(positions) + to_view[:-1, -1:]).astype(np.int64)
            seen = ((moved >= 0) & (moved < np.array(self.size)[:, None])).all(0)
            voxels = np.ravel_multi_index(tuple(moved[:, seen]), self.size) + image * np.prod(self.size)
            yield voxels, crop[positions][seen].astype(np.int64)

    def _grid(self) -> Tensor:
        # grid_sample wants coordinates from -1 to 1, last axis first.
        normalised = self.matrices[:, :-1] * (2 / self.extent)[:, None]
        normalised[:, :, -1] += 1 / self.extent - 1
        columns = self._upload(np.ascontiguousarray(normalised[:, ::-1], np.float32))
        grid = columns[..., -1]
        for axis, length in enumerate(self.size):
            along = torch.arange(length, device=self.device)[:, None] * columns[:, None, :, axis]
            grid = grid[..., None, :] + along.view(len(along), *(1,) * axis, length, -1)
        return grid

    def _sample(self, crops: Sequence[np.ndarray], mode: str) -> Tensor:
        stacked = np.zeros((len(crops), len(crops[0]), *self.extent), crops[0].dtype)
        for slot, crop in zip(stacked, crops):
            slot[tuple(map(slice, crop.shape))] = crop
        return F.grid_sample(self._upload(stacked).float(), self.grid, mode, align_corners=False)

    def _upload(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)
