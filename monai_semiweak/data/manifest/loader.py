"""Reading one case: its scan, and all its annotation intersected on the scan's grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from monai_semiweak.annotations import Annotation, AnnotationBuilder, Contradiction, Region
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import classes_without_segment, read_labels, read_scan
from monai_semiweak.data.formats.provenance import is_model_labelled
from monai_semiweak.data.manifest.classes import class_number
from monai_semiweak.data.manifest.entry import Box, Entry, Point
from monai_semiweak.data.manifest.fields import AXES, Exhaustive
from monai_semiweak.data.manifest.markups import read_markups
from monai_semiweak.data.manifest.masks import annotated_part, check_outlines, slice_region
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

Marks = list[tuple[int, Region]]


@dataclass(frozen=True)
class Loader:
    classes: Classes
    channels: tuple[str, ...]
    priority: tuple[str, ...] = ()
    scribble_background: int | None = None

    def __call__(self, entry: Entry) -> tuple[Scan, Annotation]:
        if missing := [str(file) for file in entry.files() if not file.exists()]:
            raise InputError(f"cannot find {', '.join(missing)}")
        scan = read_scan(entry.image)
        if len(scan.voxels) != len(self.channels):
            raise InputError(
                f"{', '.join(file.name for file in entry.image)} gives {len(scan.voxels)} channel(s), "
                f"but the dataset names {len(self.channels)}: {', '.join(self.channels)}"
            )
        try:
            return scan, self._annotation(entry, scan)
        except Contradiction as error:
            key = ", ".join(f"{label} is {name}" for label, name in enumerate(self.classes.names))
            raise Contradiction(f"{error} ({key})") from error

    def _annotation(self, entry: Entry, scan: Scan) -> Annotation:
        not_annotated = self._numbers(entry.not_annotated or [])
        points, boxes = self._marks(entry.points, scan), self._marks(entry.boxes, scan)
        for markups in entry.markups:
            more_points, more_boxes = read_markups(markups, scan, self.classes)
            points = (points or []) + more_points if more_points else points
            boxes = (boxes or []) + more_boxes if more_boxes else boxes
        labels = self._mask(entry, entry.mask, scan) if entry.mask else None
        if entry.scribbles is points is boxes is entry.image_labels is None and not entry.slice_labels:
            # The usual cases need no builder, nor its copies of a large volume: a mask is already an index.
            nothing = Annotation.unlabelled(scan.shape, len(self.classes))
            if labels is None:
                return nothing
            if not not_annotated:
                return replace(nothing, index=labels)

        builder = AnnotationBuilder(
            scan.shape, len(self.classes), background=self.classes.background, not_annotated=not_annotated
        )
        if labels is not None:
            builder.mask(labels)
        if entry.scribbles:
            builder.mask(self._scribbles(entry, entry.scribbles, scan))
        if points is not None:
            builder.points((label, region.start) for label, region in points)
            for scope in _scopes(entry.exhaustive_points, points, scan.shape):
                builder.image_labels({label for label, region in points if region in scope}, within=scope)
        if boxes is not None:
            _add_boxes(builder, boxes, entry)
        if entry.image_labels is not None:
            builder.image_labels(self._numbers(entry.image_labels))
        for axis, by_slice in entry.slice_labels.items():
            for index, names in by_slice.items():
                builder.image_labels(self._numbers(names), within=slice_region(scan.shape, AXES.index(axis), index))
        return builder.build()

    def _numbers(self, names: Sequence[str]) -> list[int]:
        return [class_number(name, self.classes) for name in names]

    def _mask(self, entry: Entry, file: Path, scan: Scan) -> np.ndarray:
        unannotated = entry.unannotated or []
        for name, value in zip(self.classes.names, self.classes.values):
            if value in unannotated:
                raise InputError(
                    f"the value {value} means both {name!r} and unannotated\n"
                    "Give the class another value. A file in which 0 means unannotated goes under scribbles."
                )
        labels = read_labels(file, scan, self.classes, unannotated, self.priority)
        if entry.not_annotated is None and (absent := classes_without_segment(file, self.classes)):
            raise InputError(
                f"{file} has no segment for {', '.join(absent)}\n"
                "If nobody looked for such a class, list it under the case's not_annotated. If a class without a "
                "segment is always absent, write not_annotated: [] once, at the top."
            )
        if entry.slices is None and is_model_labelled(file):
            raise InputError(
                f"{file} is model-labelled, and so no annotation\n"
                "Leave such a file out. If someone has corrected it since, declare the slices that they checked, or "
                '"slices": "all".'
            )
        check_outlines(labels, entry.slices, self.classes, scan)
        return annotated_part(labels, entry.slices, self.classes, scan.spacing)

    def _scribbles(self, entry: Entry, file: Path, scan: Scan) -> np.ndarray:
        """0 is unannotated, so the class that has that value needs another one here."""
        unannotated, values = {0, *(entry.unannotated or [])}, self.classes.values
        mark = self.scribble_background
        if mark in unannotated or mark in values:
            raise InputError(f"scribble_background is {mark}, which already means a class or unannotated")
        stand_in = min(*values, *unannotated) - 1 if mark is None else mark
        classes = replace(self.classes, values=tuple(value or stand_in for value in values))
        return read_labels(file, scan, classes, sorted(unannotated), self.priority)

    def _marks(self, marks: Sequence[Point | Box] | None, scan: Scan) -> Marks | None:
        return None if marks is None else [(class_number(m.name, self.classes), _region(m, scan.shape)) for m in marks]


def _region(mark: Point | Box, shape: Sequence[int]) -> Region:
    what = f"the {mark.name} {type(mark).__name__.lower()} at i {mark.i}, j {mark.j}"
    if mark.k is None and shape[2] > 1:
        raise InputError(f"{what} needs a k too, as the image has {shape[2]} slices")
    first, last = zip(*(span if isinstance(span, tuple) else (span, span) for span in (mark.i, mark.j, mark.k or 0)))
    region = Region(first, tuple(index + 1 for index in last))
    if region not in Region.whole(shape):
        raise InputError(
            f"{what}, k {mark.k or 0} is outside the image, of size {shape}\n"
            "Positions are voxels of the image's file, counted from 0. In 2D, i is the column and j is the row."
        )
    return region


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
        scopes += [slice_region(shape, axis, index) for index in indices]
    return scopes
