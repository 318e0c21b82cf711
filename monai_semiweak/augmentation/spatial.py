"""Batched affine views of images and their annotation, in 2D and 3D.

A view is a homogeneous matrix from its own voxel indices to those of its source, and a size.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from monai_semiweak.annotations import Annotation, Region
from monai_semiweak.annotations.instances import VoxelLists
from monai_semiweak.annotations.placement import place_all
from monai_semiweak.annotations.targets import Targets
from monai_semiweak.uploading import upload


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
    for i, j in itertools.combinations(range(dims), 2):
        angle, rotation = math.radians(geometry.rotation * rng.uniform(-1, 1)), np.eye(dims)
        rotation[i, i] = rotation[j, j] = math.cos(angle)
        rotation[i, j], rotation[j, i] = -math.sin(angle), math.sin(angle)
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
    linear, half = matrix[:-1, :-1], np.array(size) / 2
    centres, reaches = linear @ (half - 0.5) + matrix[:-1, -1], np.abs(linear) @ half
    start = [min(max(math.floor(low), 0), length - 1) for low, length in zip(centres - reaches, shape)]
    stop = [min(max(math.ceil(high) + 1, at + 1), length) for high, at, length in zip(centres + reaches, start, shape)]
    return Region(tuple(start), tuple(stop))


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
        self.grid, self.between = self._grid()

    def images(self, sources: Sequence[np.ndarray], mode: str = "bilinear") -> Tensor:
        """(B, channels, *size) from arrays of shape (channels, *spatial). Only the views' footprints are read."""
        crops = [source[(slice(None), *window.key)] for source, window in zip(sources, self.windows)]
        return self._sample(crops, mode)

    def index(self, annotations: Sequence[Annotation]) -> tuple[Tensor, Tensor]:
        """The views' rows of their annotations' tables, (B, *size), and where they are not padding."""
        unannotated = annotations[0].num_classes
        crops = [annotation.index[window.key] for annotation, window in zip(annotations, self.windows)]
        shifted = self._sample([crop[None].astype(np.int16) + 1 for crop in crops], "nearest")[:, 0]
        seen = shifted.clamp(max=1)
        index, inside = shifted.sub_(seen, alpha=unannotated + 1).add_(unannotated).long(), seen.bool()
        # The nearest voxel alone would step over thin marks, so each is also carried forward to where it lands.
        if landings := list(self._landings(crops, unannotated)):
            voxels, labels = (self._upload(np.concatenate(part)) for part in zip(*landings))
            sampled = index.view(-1).index_select(0, voxels)
            labels = torch.where(sampled < unannotated, sampled, labels)
            index.view(-1).scatter_reduce_(0, voxels, labels, "amax", include_self=False)
            inside.view(-1).index_fill_(0, voxels, True)
        return index, inside

    def targets(self, annotations: Sequence[Annotation]) -> tuple[Targets, Tensor]:
        """The views' annotation, and where they are not padding, (B, 1, *size)."""

        def find_weak() -> Iterator[VoxelLists]:
            for image, (annotation, window) in enumerate(zip(annotations, self.windows)):
                presences = annotation.crop(window).presences
                yield place_all(presences, image, np.linalg.inv(self.matrices[image]), self.size)

        index, inside = self.index(annotations)
        return Targets.from_index(index, annotations, find_weak), inside[:, None]

    def _landings(self, crops: Sequence[np.ndarray], unannotated: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for image, (crop, matrix) in enumerate(zip(crops, self.matrices)):
            marked = crop < unannotated
            if marked.all() or not marked.any():
                continue
            positions, to_view = np.unravel_index(np.flatnonzero(marked), crop.shape), np.linalg.inv(matrix)
            moved = np.rint(to_view[:-1, :-1] @ np.stack(positions) + to_view[:-1, -1:]).astype(np.int64)
            seen = ((moved >= 0) & (moved < np.array(self.size)[:, None])).all(0)
            voxels = np.ravel_multi_index(tuple(moved[:, seen]), self.size) + image * np.prod(self.size)
            yield voxels, crop[positions][seen].astype(np.int64)

    def _grid(self) -> tuple[Tensor, Tensor | None]:
        """Where to sample, and for a volume on a CPU, how far each sample lies towards the next slice.

        A CPU samples pictures ten times faster than volumes, so a volume is laid out as one tall picture of its slices.
        """
        dims, extent = len(self.size), self.extent.tolist()
        if dims == 2 or torch.device(self.device).type != "cpu":
            # grid_sample wants coordinates from -1 to 1, last axis first.
            normalised = self.matrices[:, :-1] * (2 / self.extent)[:, None]
            normalised[:, :, -1] += 1 / self.extent - 1
            return self._positions(normalised[:, ::-1]).movedim(1, -1), None
        positions = self._positions(self.matrices[:, :-1]).flatten(2, 3)
        (z, y, x), (depth, height, width) = positions.unbind(1), extent
        below = z.clamp_(-1, depth).floor()
        z -= below
        rows = (depth + 2) * (height + 2)
        y.clamp_(-1, height).add_(below, alpha=height + 2).add_(height + 3.5 - rows / 2).mul_(2 / rows)
        x.add_(0.5 - width / 2).mul_(2 / width)
        return torch.stack([x, y], 1).movedim(1, -1), z[:, None]

    def _positions(self, matrices: np.ndarray) -> Tensor:
        """(B, axes, *size): the matrices times each voxel's homogeneous position."""
        columns = self._upload(np.ascontiguousarray(matrices, np.float32))
        positions = columns[..., -1]
        for axis, length in enumerate(self.size):
            along = torch.arange(length, device=self.device) * columns[..., axis, None]
            positions = positions[..., None] + along.view(*along.shape[:2], *(1,) * axis, length)
        return positions

    def _sample(self, crops: Sequence[np.ndarray], mode: str) -> Tensor:
        # The tall picture has a blank row around each slice, and blank slices at its ends.
        before, after = ((0,) * len(self.size),) * 2 if self.between is None else ((1, 1, 0), (2, 1, 0))
        stacked = np.zeros((len(crops), len(crops[0]), *(self.extent + before + after)), crops[0].dtype)
        for slot, crop in zip(stacked, crops):
            slot[:, *(slice(at, at + size) for at, size in zip(before, crop.shape[1:]))] = crop
        source = self._upload(stacked).float()
        if self.between is None:
            return F.grid_sample(source, self.grid, mode, align_corners=False)
        if mode == "nearest":
            grid = self.grid.clone()
            grid[..., 1].add_(self.between[:, 0].round(), alpha=2 / (source.shape[2] - 1))
            lower = F.grid_sample(source[:, :, :-1].flatten(2, 3), grid, mode, align_corners=False)
            return lower.unflatten(2, self.size[:2])
        lower, upper = (
            F.grid_sample(slices.flatten(2, 3), self.grid, mode, align_corners=False)
            for slices in (source[:, :, :-1], source[:, :, 1:])
        )
        return lower.lerp_(upper, self.between).unflatten(2, self.size[:2])

    def _upload(self, array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array)
        return upload(tensor.pin_memory() if torch.device(self.device).type == "cuda" else tensor, self.device)


def fixed_turns(count: int, geometry: Geometry, spacing: Sequence[float]) -> list[np.ndarray]:
    """The same linear maps every time, milder than training's. Each is followed by its inverse, so none leans."""
    mild = Geometry(min(0.6 * geometry.rotation, 18), 0.6 * geometry.zoom, 0.6 * geometry.stretch)
    rng = np.random.default_rng(0)
    turns: list[np.ndarray] = []
    while len(turns) < count:
        turn = random_linear(mild, spacing, rng)
        turns += [turn, np.linalg.inv(turn)]
    return turns[:count]
