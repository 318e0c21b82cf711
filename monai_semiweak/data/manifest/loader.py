"""Reading one case: its scan, and all its annotation intersected on the scan's grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from monai_semiweak.annotations import Annotation, AnnotationBuilder, Contradiction, Note, Region
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import read_scan
from monai_semiweak.data.formats.folders import pictures_of
from monai_semiweak.data.manifest.boxes import Marks, Placed
from monai_semiweak.data.manifest.by_index import aligned
from monai_semiweak.data.manifest.classes import class_number
from monai_semiweak.data.manifest.entry import Box, Entry, Point
from monai_semiweak.data.manifest.fields import AXES, Slices
from monai_semiweak.data.manifest.label_files import LabelFiles
from monai_semiweak.data.manifest.labelme import read_labelme
from monai_semiweak.data.manifest.markups import place_markups, read_markups
from monai_semiweak.data.manifest.masks import slice_region
from monai_semiweak.data.manifest.numbering import as_in_the_file
from monai_semiweak.data.manifest.overrides import overridden
from monai_semiweak.data.manifest.sketches import Sketch, place
from monai_semiweak.data.originals import Original
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError


@dataclass(frozen=True)
class Loader:
    """The manifest's settings that no case has a copy of."""

    classes: Classes
    channels: tuple[str, ...]
    priority: tuple[str, ...] = ()
    scribble_background: int | None = None
    slices: Slices | None = None
    version: int = 2

    def __call__(
        self, entry: Entry, sketches: Sequence[Sketch] = (), originals: Sequence[Original] = ()
    ) -> tuple[Scan, Annotation]:
        """`sketches` are the case's part of COCO files, and `originals` what models have predicted for it."""
        files = self.label_files(entry, originals)
        try:
            annotation = self._annotation(files.entry, files, sketches)
        except Contradiction as error:
            key = ", ".join(f"{label} is {name}" for label, name in enumerate(self.classes.names))
            raise Contradiction(f"{error} ({key})") from error
        if entry.overrides:
            annotation = overridden(annotation, entry.overrides, files.scan, self.classes)
        return files.scan, replace(annotation, notes=tuple(dict.fromkeys(files.notes)))

    def label_files(self, entry: Entry, originals: Sequence[Original] = ()) -> LabelFiles:
        if missing := [str(file) for file in entry.files() if not (file.exists() or pictures_of(file))]:
            raise InputError(f"cannot find {', '.join(missing)}")
        count, notes = len(self.channels), list[Note]()
        read = partial(read_scan, entry.image, channels=count, spacing=entry.spacing, frame=entry.frame)
        scan = aligned(lambda by_index: read(by_index=by_index), entry, notes)
        if len(scan.voxels) != count:
            cine = "\nIf it is a cine, give the case the frame that was annotated, counted from 0, as in frame: 0."
            raise InputError(
                f"{', '.join(file.name for file in entry.image)} gives {len(scan.voxels)} channel(s), "
                f"but the dataset names {count}: {', '.join(self.channels)}{cine * (scan.fourth_axis == 'frames')}"
            )
        return as_in_the_file(
            LabelFiles(entry, scan, self.classes, self.priority, self.slices, self.version, originals, notes)
        )

    def _annotation(self, entry: Entry, files: LabelFiles, sketches: Sequence[Sketch]) -> Annotation:
        shape, not_annotated = files.scan.shape, self._numbers(entry.not_annotated or [])
        placed, outlines = self._placed(entry, files.scan, sketches, files.notes)
        masks = [labels for labels in (files.labels(), outlines) if labels is not None]
        weak = (entry.scribbles, placed.points, placed.boxes, entry.image_labels)
        if all(kind is None for kind in weak) and not (entry.slice_labels or placed.strokes):
            # The usual cases need no builder, nor its copies of a large volume: a mask is already an index.
            nothing = Annotation.unlabelled(shape, len(self.classes))
            if not masks:
                return nothing
            if len(masks) == 1 and not not_annotated:
                return replace(nothing, index=masks[0])

        if outlines is not None:  # a class that has a box or a point beside them may lie anywhere outside them
            not_annotated += [label for label, _ in (*(placed.points or []), *(placed.boxes or []), *placed.strokes)]
            entry = entry.model_copy(update={"exhaustive_boxes": False, "exhaustive_points": False})
        builder = AnnotationBuilder(
            shape, len(self.classes), background=self.classes.background, not_annotated=not_annotated
        )
        for labels in masks:
            builder.mask(labels)
        if entry.scribbles:
            builder.mask(files.scribbles(entry.scribbles, self.scribble_background))
        placed.add_to(builder, entry)
        if entry.image_labels is not None:
            builder.image_labels(self._numbers(entry.image_labels))
        for axis, by_slice in entry.slice_labels.items():
            for index, names in by_slice.items():
                builder.image_labels(self._numbers(names), within=slice_region(shape, AXES.index(axis), int(index)))
        return builder.build()

    def _placed(
        self, entry: Entry, scan: Scan, sketches: Sequence[Sketch], notes: list[Note]
    ) -> tuple[Placed, np.ndarray | None]:
        """The case's points, boxes and lines, and its polygons as a mask."""
        points: Marks | None = None if entry.points is None else []
        placed = Placed(scan.shape, notes, points, None if entry.boxes is None else [])
        for point in entry.points or []:
            placed.point(class_number(point.name, self.classes), _region(point, scan).start, f"a {point.name} point")
        for box in entry.boxes or []:
            placed.box(class_number(box.name, self.classes), _region(box, scan), f"a {box.name} box")
        sketches = list(sketches)
        for markups in entry.markups:
            content = read_markups(markups.file)
            if "shapes" in content:
                sketches.append(read_labelme(content, markups.file, markups.name))
            else:
                place_markups(content, markups, scan, self.classes, entry.segments or {}, placed)
        outlines = place(sketches, placed, self.classes, self.priority, entry)
        if sketches and not any(sketch.shapes for sketch in sketches):
            placed.boxes = placed.boxes or []
        return placed, outlines

    def _numbers(self, names: Sequence[str]) -> list[int]:
        return [class_number(name, self.classes) for name in names]


def _region(mark: Point | Box, scan: Scan) -> Region:
    if mark.k is None and scan.shape[2] > 1:
        raise InputError(
            f"the {mark.name} {type(mark).__name__.lower()} at i {mark.i}, j {mark.j} needs a k too, "
            f"as the image has {scan.shape[2]} slices"
        )
    first, last = zip(*(span if isinstance(span, tuple) else (span, span) for span in (mark.i, mark.j, mark.k or 0)))
    return Region(first, tuple(index + 1 for index in last))
