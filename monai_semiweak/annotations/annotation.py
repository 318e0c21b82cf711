from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monai_semiweak.annotations.region import Region


class Kind(StrEnum):
    """Kinds of annotation, strongest first. Annotated slices and scribbles are masks."""

    MASK = "mask"
    BOX = "box"
    POINT = "point"
    IMAGE = "image"
    UNLABELLED = "unlabelled"

    @classmethod
    def strongest(cls, kinds: Iterable[Kind]) -> Kind:
        return min(kinds, key=list(cls).index, default=cls.UNLABELLED)


@dataclass(frozen=True)
class Presence:
    """A region known to hold a class.

    Along each of `tight_axes`, every line (2D) or plane (3D) of the region holds the class. A loose box has none.
    """

    label: int
    kind: Kind
    region: Region
    tight_axes: tuple[int, ...] = ()

    def crop(self, window: Region) -> Presence | None:
        """What is still certain when only `window` is seen, in the window's coordinates."""
        kept = self.region & window
        cut = tuple(axis for axis, size in enumerate(kept.shape) if size != self.region.shape[axis])
        # A cut across one axis leaves that axis's remaining planes whole, and no others.
        if cut and not (len(cut) == 1 and cut[0] in self.tight_axes and kept.size):
            return None
        return replace(self, region=kept.relative_to(window.start), tight_axes=cut or self.tight_axes)

    def along(self, axes: Sequence[int]) -> Presence:
        tight = tuple(new for new, old in enumerate(axes) if old in self.tight_axes)
        return replace(self, region=self.region.along(axes), tight_axes=tight)


class Note(NamedTuple):
    """How annotation was understood, for its owner to read. Cases share the `text`, and each has its own `detail`."""

    text: str
    detail: str = ""


@dataclass(frozen=True, eq=False)
class Annotation:
    """All that is known about one 2D or 3D image (the thesis's 𝒜ⱼ and Ω, section 6.2).

    Attributes:
        index: for each voxel, a row of `table`. With C classes, a value below C is a *mark*: that class was drawn or
            clicked there. C means unannotated, and higher rows hold what weaker annotation implies. So a label map
            whose ignore value is C is already an index.
        table: (rows, C), true where a class is a candidate.
        presences: points, boxes and image-level labels. A mask's components are found when a batch is formed.
        notes: what reading it assumed or left out.
        clicked: each class and part of the image in which every structure has its point. Like `notes`, it is kept
            only on the grid that it was read on.
    """

    index: np.ndarray
    table: np.ndarray
    presences: tuple[Presence, ...] = ()
    notes: tuple[Note, ...] = ()
    clicked: tuple[tuple[int, Region], ...] = ()

    @classmethod
    def from_labels(cls, labels: np.ndarray, num_classes: int) -> Annotation:
        """A label map of classes 0 to C - 1, in which any other value means unannotated."""
        labels = whole_numbers(labels)
        index = np.where((labels >= 0) & (labels < num_classes), labels, np.int64(num_classes))
        return cls(index.astype(np.min_scalar_type(num_classes)), _first_rows(num_classes))

    @classmethod
    def unlabelled(cls, shape: Sequence[int], num_classes: int) -> Annotation:
        everywhere = np.array(num_classes, np.min_scalar_type(num_classes))
        return cls(np.broadcast_to(everywhere, shape), _first_rows(num_classes))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.index.shape

    @property
    def num_classes(self) -> int:
        return self.table.shape[1]

    @property
    def candidates(self) -> np.ndarray:
        """(C, *shape), true where a voxel may still be a class."""
        return self.table.T[:, self.index]

    @property
    def drawn(self) -> np.ndarray:
        """Where a mask or scribble gives the class: the marks that are not points."""
        drawn = self.index < self.num_classes
        for presence in self.presences:
            if presence.kind is Kind.POINT:
                drawn[presence.region.key] = False
        return drawn

    @cached_property
    def kinds(self) -> frozenset[Kind]:
        kinds = {presence.kind for presence in self.presences} | ({Kind.MASK} if self.drawn.any() else set())
        return frozenset(kinds or {Kind.UNLABELLED})

    def crop(self, window: Region) -> Annotation:
        """The part in `window`, which lies within the image."""
        kept = (presence.crop(window) for presence in self.presences)
        return Annotation(self.index[window.key], self.table, tuple(filter(None, kept)))

    def slice(self, axis: int, index: int) -> Annotation:
        """One slice, with one dimension fewer."""
        thin = self.crop(Region.slice(self.shape, axis, index))
        others = [other for other in range(len(self.shape)) if other != axis]
        return Annotation(thin.index.squeeze(axis), self.table, tuple(p.along(others) for p in thin.presences))

    def transpose(self, axes: Sequence[int]) -> Annotation:
        return Annotation(self.index.transpose(axes), self.table, tuple(p.along(axes) for p in self.presences))

    def flip(self, axes: Sequence[int]) -> Annotation:
        def mirrored(region: Region) -> Region:
            start, stop = list(region.start), list(region.stop)
            for axis in axes:
                start[axis], stop[axis] = self.shape[axis] - stop[axis], self.shape[axis] - start[axis]
            return Region(tuple(start), tuple(stop))

        presences = tuple(replace(p, region=mirrored(p.region)) for p in self.presences)
        return Annotation(np.flip(self.index, tuple(axes)), self.table, presences)

    def resize(self, shape: Sequence[int]) -> Annotation:
        """The same field of view on another grid. A coarser voxel takes a mark from anywhere in its footprint."""
        index = self.index
        for axis, size in enumerate(shape):
            index = _resize_axis(index, axis, size, self.num_classes)

        def scaled(region: Region) -> Region:
            start, stop = np.array(region.start), np.array(region.stop)
            # The finer of the two grids says, by its voxels' centres, which voxels belong together.
            finer = np.greater(shape, self.shape)
            edges = np.ceil(np.stack([start, stop]) * shape / self.shape - 0.5).astype(int)
            first = np.where(finer, edges[0], _centres(start, self.shape, shape))
            last = np.where(finer, edges[1], _centres(stop - 1, self.shape, shape) + 1)
            return Region(tuple(first.tolist()), tuple(last.tolist()))

        presences = tuple(replace(p, region=scaled(p.region)) for p in self.presences)
        return Annotation(index, self.table, presences)._with_single_points()

    def _with_single_points(self) -> Annotation:
        """Each point as one mark. The rest of the block that it grew to keeps the class, but is not drawn."""
        points = [presence for presence in self.presences if presence.kind is Kind.POINT]
        if not points:
            return self
        grown = [point for point in points if point.region.size > 1]
        table = np.vstack([self.table, np.eye(self.num_classes, dtype=bool)]) if grown else self.table
        index = self.index.astype(np.min_scalar_type(len(table)))
        for point in grown:
            index[point.region.key] = len(self.table) + point.label
        presences = []
        for presence in self.presences:
            if presence.kind is Kind.POINT:
                middle = np.add(presence.region.start, presence.region.stop) // 2
                presence = replace(presence, region=Region.voxel(middle.tolist()))
                index[presence.region.key] = presence.label
            presences.append(presence)
        return Annotation(index, table, tuple(presences))

    def with_filled_boxes(self, classes: Collection[int] | None = None) -> Annotation:
        """Boxes as coarse masks, the smaller on top (section 4.3.4). What they leave to one class becomes a mark.

        With `classes`, only their boxes are filled, and the smaller boxes of other classes leave holes in them.
        """
        only_class = np.where(self.table.sum(1) == 1, self.table.argmax(1), np.arange(len(self.table)))
        index = only_class.astype(self.index.dtype)[self.index]
        open_to_boxes = index >= self.num_classes
        boxes = (presence for presence in self.presences if presence.kind is Kind.BOX)
        for box in sorted(boxes, key=lambda box: -box.region.size):
            key = box.region.key
            where = open_to_boxes[key] & self.table[self.index[key], box.label]
            np.copyto(
                index[key], box.label if classes is None or box.label in classes else self.index[key], where=where
            )
        return replace(self, index=index)


def whole_numbers(labels: np.ndarray) -> np.ndarray:
    """A label map that was stored as floats may hold 0.9999 for class 1."""
    return np.rint(labels) if labels.dtype.kind == "f" else labels


def _first_rows(num_classes: int) -> np.ndarray:
    return np.vstack([np.eye(num_classes, dtype=bool), np.ones(num_classes, dtype=bool)])


def _centres(positions: np.ndarray, size: int | Sequence[int], new_size: int | Sequence[int]) -> np.ndarray:
    """The voxels of another grid in which these voxels' centres lie."""
    return (2 * positions + 1) * np.asarray(new_size) // (2 * np.asarray(size))


def _resize_axis(index: np.ndarray, axis: int, size: int, num_classes: int) -> np.ndarray:
    old = index.shape[axis]
    if size == old:
        return index
    nearest = index.take(_centres(np.arange(size), size, old), axis)
    if size > old:
        return nearest
    footprints = np.searchsorted(_centres(np.arange(old), old, size), np.arange(size))
    # Shifted so that the maximum is a mark if there is one, and prefers a structure to the background.
    best = np.maximum.reduceat((index + 1) * (index < num_classes), footprints, axis)
    return np.where((nearest >= num_classes) & (best > 0), best - 1, nearest)
