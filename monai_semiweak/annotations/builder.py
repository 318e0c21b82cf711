from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from monai_semiweak.annotations.annotation import Annotation, Kind, Presence, whole_numbers
from monai_semiweak.annotations.region import Region
from monai_semiweak.errors import InputError


class Contradiction(InputError):
    """Two annotations of one image that cannot both be true."""


class AnnotationBuilder:
    """Intersects any mix of annotation on one image.

    Classes are numbered from 0, which is the background unless `background` is false. `within` is the part of the
    image that a statement is about, usually a slice; by default, all of it. Classes in `not_annotated` were not looked
    for, so no statement rules them out, except a mark of another structure.

        AnnotationBuilder((64, 64), 3).boxes([(1, Region((4, 4), (20, 30)))], exhaustive=True).build()
    """

    def __init__(
        self, shape: Sequence[int], num_classes: int, *, background: bool = True, not_annotated: Collection[int] = ()
    ) -> None:
        self.shape, self.num_classes, self.background = tuple(shape), num_classes, background
        self._unsaid = frozenset(not_annotated) | ({0} if background else set())
        self._sets = [frozenset({label}) for label in range(num_classes)] + [frozenset(range(num_classes))]
        self._implied_rows = {self._sets[-1]: num_classes}
        self._index = np.full(shape, num_classes, np.uint16)
        self._presences: list[Presence] = []
        self._clicked: list[tuple[int, Region]] = []

    def mask(self, labels: np.ndarray, within: Region | None = None) -> AnnotationBuilder:
        """A label map, annotated slices or scribbles. Values outside 0 to C - 1 are unannotated."""
        within, labels = self._inside(within), whole_numbers(labels)
        if labels.shape != within.shape:
            raise InputError(f"the mask has shape {labels.shape}, but the image has {within.shape}")
        drawn = (labels >= 0) & (labels < self.num_classes)
        if self.background and len(self._unsaid) > 1:
            self._restrict(within, self._unsaid, where=labels == 0)
            drawn &= labels != 0
        self._mark(within, labels, drawn)
        return self

    def points(
        self, points: Iterable[tuple[int, Sequence[int]]], *, exhaustive: bool = False, within: Region | None = None
    ) -> AnnotationBuilder:
        """(class, voxel) pairs. Exhaustive points say that every structure has one, so a class without is absent."""
        found = [
            Presence(self._known(label), Kind.POINT, self._inside(Region.voxel(voxel), within))
            for label, voxel in points
        ]
        for point in found:
            self._mark(point.region, np.full(point.region.shape, point.label), np.ones(point.region.shape, bool))
        self._presences += found
        if not exhaustive:
            return self
        labels = {point.label for point in found}
        self._clicked += [(label, self._inside(within)) for label in sorted(labels - self._unsaid)]
        return self.image_labels(labels, within=within)

    def boxes(
        self,
        boxes: Iterable[tuple[int, Region]],
        *,
        exhaustive: bool = False,
        tight: bool = True,
        within: Region | None = None,
    ) -> AnnotationBuilder:
        """(class, region) pairs. Exhaustive boxes say that a class lies only inside its own boxes."""
        within = self._inside(within)
        found = []
        for label, region in boxes:
            axes = tuple(axis for axis, size in enumerate(self._inside(region, within).shape) if tight and size > 1)
            found.append(Presence(self._known(label), Kind.BOX, region, axes))
        self._presences += found
        if not exhaustive:
            return self
        labels = {box.label for box in found}
        for label in sorted(labels - self._unsaid):
            outside = np.ones(within.shape, bool)
            for box in found:
                if box.label == label:
                    outside[box.region.relative_to(within.start).key] = False
            self._restrict(within, frozenset(range(self.num_classes)) - {label}, where=outside)
        return self.image_labels(labels, within=within)

    def image_labels(self, labels: Iterable[int], *, within: Region | None = None) -> AnnotationBuilder:
        """The classes that are present; the others are absent."""
        within, present = self._inside(within), frozenset(map(self._known, labels))
        possible = present | self._unsaid
        self._restrict(within, possible)
        certain = possible if len(possible) == 1 else present
        self._presences += [Presence(label, Kind.IMAGE, within) for label in sorted(certain)]
        return self

    def build(self) -> Annotation:
        table = np.array([[label in classes for label in range(self.num_classes)] for classes in self._sets])
        presences = tuple(dict.fromkeys(self._presences))
        for presence in presences:
            if not table[:, presence.label][self._index[presence.region.key]].any():
                raise Contradiction(
                    f"the {presence.kind} annotation at voxel {presence.region.start} says that class "
                    f"{presence.label} is there, but other annotation rules it out"
                )
        return Annotation(
            self._index.astype(np.min_scalar_type(len(table))), table, presences, (), tuple(self._clicked)
        )

    def _known(self, label: int) -> int:
        if label not in range(self.num_classes):
            raise InputError(f"there is no class {label}: classes are numbered from 0 to {self.num_classes - 1}")
        return int(label)

    def _inside(self, region: Region | None, bounds: Region | None = None) -> Region:
        bounds = bounds or Region.whole(self.shape)
        region = region or bounds
        if len(region.start) != len(self.shape) or not region.size or region not in bounds:
            raise InputError(f"{_describe(region)} is empty or not inside {_describe(bounds)}")
        return region

    def _mark(self, region: Region, labels: np.ndarray, where: np.ndarray) -> None:
        index = self._index[region.key]
        said = where & (index != self.num_classes)
        if said.any():
            for label in np.unique(labels[said]).tolist():
                self._restrict(region, frozenset({label}), where=said & (labels == label))
        np.copyto(index, labels, where=where, casting="unsafe")

    def _restrict(self, region: Region, allowed: frozenset[int], where: np.ndarray | None = None) -> None:
        index = self._index[region.key]
        where = np.ones(region.shape, bool) if where is None else where
        rows = index[where]
        used = np.zeros(len(self._sets), bool)
        used[rows] = True
        new_row = np.arange(len(self._sets), dtype=index.dtype)
        for row in np.flatnonzero(used):
            left = self._sets[row] & allowed
            if not left:
                voxel = tuple((np.argwhere(where & (index == row))[0] + region.start).tolist())
                raise Contradiction(
                    f"at voxel {voxel}, one annotation allows only classes {sorted(self._sets[row])} "
                    f"and another only {sorted(allowed)}"
                )
            if left != self._sets[row]:
                if left not in self._implied_rows:
                    self._implied_rows[left] = len(self._sets)
                    self._sets.append(left)
                new_row[row] = self._implied_rows[left]
        index[where] = new_row[rows]


def _describe(region: Region) -> str:
    last = tuple(stop - 1 for stop in region.stop)
    return f"voxel {last}" if region.start == last else f"the block from voxel {region.start} to {last}"
