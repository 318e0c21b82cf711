"""Placing points and boxes on a scan's grid, and what exhaustive ones rule out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from monai_semiweak.annotations import AnnotationBuilder, Note, Region
from monai_semiweak.data.manifest.entry import Entry
from monai_semiweak.data.manifest.fields import AXES, Exhaustive
from monai_semiweak.data.manifest.masks import slice_region
from monai_semiweak.errors import InputError

Marks = list[tuple[int, Region]]


@dataclass
class Placed:
    """A case's points and boxes so far, as (class, region). None says nothing; an empty list says "none"."""

    shape: tuple[int, ...]
    notes: list[Note]
    points: Marks | None = None
    boxes: Marks | None = None
    strokes: Marks = field(default_factory=list)

    def point(self, label: int, voxel: Sequence[int], what: str) -> None:
        region = Region.voxel(voxel)
        if region not in Region.whole(self.shape):
            raise self._outside(f"{what} is outside the image", region)
        self.points = self.points or []
        self.points.append((label, region))

    def box(self, label: int, region: Region, what: str) -> None:
        """Clipped to the image, unless less than half of what could lie inside does."""
        inside = region & Region.whole(self.shape)
        if 2 * inside.size < math.prod(map(min, region.shape, self.shape)):
            raise self._outside(f"{what} lies mostly outside the image", region)
        if any(size > 1 and kept < whole for size, kept, whole in zip(self.shape, inside.shape, region.shape)):
            self.notes.append(Note("Boxes that reach over the edge of the image were cut off there"))
        self.boxes = self.boxes or []
        self.boxes.append((label, inside))

    def add_to(self, builder: AnnotationBuilder, entry: Entry) -> None:
        for label, region in self.strokes:
            builder.mask(np.full(region.shape, label), within=region)
        if self.points is not None:
            builder.points((label, region.start) for label, region in self.points)
            for scope in _scopes(entry.exhaustive_points, self.points, self.shape):
                inside = [(label, region.start) for label, region in self.points if region in scope]
                builder.points(inside, exhaustive=True, within=scope)
        if self.boxes is not None:
            _add_boxes(builder, self.boxes, entry)

    def _outside(self, problem: str, region: Region) -> InputError:
        last = tuple(stop - 1 for stop in region.stop)
        where = f"it is at voxel {last}" if last == region.start else f"it spans voxels {region.start} to {last}"
        return InputError(
            f"{problem}: {where}, and the image has size {self.shape}\n"
            "See whether it was placed on another scan. Voxels count from 0; in 2D, i is the column and j is the row."
        )


def between_corners(corners: np.ndarray) -> Region:
    """The voxels whose centres (n, 3) corners span. A box that is thinner than a voxel takes that of its middle."""
    middle = np.floor((corners.min(0) + corners.max(0)) / 2 + 0.5)
    first = np.minimum(np.ceil(corners.min(0) - 1e-3), middle)
    last = np.maximum(np.floor(corners.max(0) + 1e-3), middle)
    return Region(tuple(map(int, first)), tuple(map(int, last + 1)))


def _add_boxes(builder: AnnotationBuilder, boxes: Marks, entry: Entry) -> None:
    tight, shape = bool(entry.tight_boxes), builder.shape
    if entry.exhaustive_boxes is True and boxes:
        for axis, name in enumerate(AXES):
            if shape[axis] > 1 and all(region.shape[axis] == 1 for _, region in boxes):
                raise InputError(
                    f"its boxes are exhaustive, but each lies on a single slice along {name}\n"
                    f"If only those slices were boxed, write exhaustive_boxes: {{{name}: marked}}. "
                    "If all other slices are empty, write exhaustive_boxes: all."
                )
    builder.boxes(boxes, tight=tight)
    for scope in _scopes(entry.exhaustive_boxes, boxes, shape):
        crossing = [(label, region & scope) for label, region in boxes if (region & scope).size]
        if any(region not in scope and (region & scope).size for _, region in boxes):
            raise InputError("boxes are exhaustive on a slice that a thicker box crosses. Box that slice by itself.")
        builder.boxes(crossing, exhaustive=True, tight=tight, within=scope)


def _scopes(exhaustive: Exhaustive | None, marks: Marks, shape: Sequence[int]) -> list[Region]:
    """The parts of the image in which every structure was marked."""
    if not isinstance(exhaustive, dict):
        return [Region.whole(shape)] if exhaustive else []
    scopes = []
    for name, indices in exhaustive.items():
        axis = AXES.index(name)
        if indices == "marked":
            indices = sorted({region.start[axis] for _, region in marks if region.shape[axis] == 1})
        scopes += [slice_region(shape, axis, int(index)) for index in indices]
    return scopes
