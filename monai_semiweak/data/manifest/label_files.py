"""A case's masks, corrections and scribbles as class numbers on its scan's grid, where a person vouches for them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from monai_semiweak.annotations import Note
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import classes_without_segment, read_label_map, read_labels, segment_names
from monai_semiweak.data.formats.alignment import align_labels
from monai_semiweak.data.formats.files import is_rtstruct, is_segmentation
from monai_semiweak.data.formats.folders import is_stack
from monai_semiweak.data.formats.provenance import is_model_labelled, is_untouched
from monai_semiweak.data.formats.segments import Segments, match_name
from monai_semiweak.data.manifest.by_index import aligned
from monai_semiweak.data.manifest.classes import class_number
from monai_semiweak.data.manifest.corrections import Changes, find_changes
from monai_semiweak.data.manifest.entry import Correction, Entry
from monai_semiweak.data.manifest.fields import AXES, Slices
from monai_semiweak.data.manifest.masks import (
    annotated_part,
    check_outlines,
    in_words,
    only_slices,
    says_itself,
    specks,
)
from monai_semiweak.data.manifest.painted import occupied_slices
from monai_semiweak.data.manifest.predictions import made_before
from monai_semiweak.data.manifest.stacks import stacked_labels
from monai_semiweak.data.originals import Original
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

UNSTATED = (
    "nothing says which slices of its mask were outlined\n"
    "Run semiweak draft FOLDER --update --slices painted if only the slices that hold paint were, or --slices all if "
    "every slice was. In the manifest, that is the line slices: painted or slices: all."
)
GUESSED = (
    "Nothing says which slices of these masks were outlined. They look complete, so every slice counts, but that is "
    "a guess. To settle it, run semiweak draft FOLDER --update with --slices all or --slices painted"
)
SPECKS = (
    "These slices hold only a speck of paint. The rest of each counts as background, so erase it if the brush slipped"
)


@dataclass(frozen=True)
class LabelFiles:
    """`entry.slices` is the case's own setting and `slices` the manifest's, which cannot vouch for a model's work."""

    entry: Entry
    scan: Scan
    classes: Classes
    priority: Sequence[str] = ()
    slices: Slices | None = None
    version: int = 2
    originals: Sequence[Original] = ()
    notes: list[Note] = field(default_factory=list)

    def labels(self) -> np.ndarray | None:
        """The mask, with each correction laid over it."""
        entry = self.entry
        for name, value in zip(self.classes.names, self.classes.values):
            if value in (entry.unannotated or []) and entry.label_files():
                raise InputError(
                    f"the value {value} means both {name!r} and unannotated\n"
                    "Give the class another value. A file in which 0 means unannotated goes under scribbles."
                )
        labels = (
            self._mask(entry.mask) if entry.mask else self._outlined(self._structures()) if entry.structures else None
        )
        for correction in entry.corrections:
            mended = self._corrected(correction)
            labels = mended if labels is None else np.where(mended < len(self.classes), mended, labels)
        return labels

    def scribbles(self, file: Path, background_mark: int | None) -> np.ndarray:
        """0 is unannotated, so the class that has that value needs another one here."""
        unannotated, values = {0, *(self.entry.unannotated or [])}, self.classes.values
        if background_mark in unannotated or background_mark in values:
            raise InputError(f"scribble_background is {background_mark}, which already means a class or unannotated")
        stand_in = min(*values, *unannotated) - 1 if background_mark is None else background_mark
        classes = replace(self.classes, values=tuple(value or stand_in for value in values))
        return replace(self, classes=classes, entry=self._with(unannotated=sorted(unannotated)))._read(file)

    def changes(self, file: Path, originals: Sequence[Original]) -> Changes | None:
        return find_changes(file, originals, self._read_prediction, self.scan, self.classes)

    def is_painted_only_on(self, slices: Sequence[int]) -> bool:
        """Whether the mask holds a structure, and none but on these slices along k."""
        labels = self._read(self.entry.mask) if self.entry.mask else self._structures()
        found = occupied_slices((labels >= self.classes.foreground.start) & (labels < len(self.classes)), 2)
        return bool(found) and set(found) <= set(slices)

    def _mask(self, file: Path) -> np.ndarray:
        own, marked = self.entry.slices, not is_stack(file) and is_model_labelled(file)
        stated = own or self.slices
        if not vouches(stated if self.version == 1 else own) and (stated or not marked):
            changes = self.changes(file, self.originals if marked else made_before(file, self.originals))
            if marked or (changes and changes.is_copy):
                return self._vouched(file, changes)
        labels = self._read(file)
        if not is_stack(file):
            self._refuse_unlisted(
                classes_without_segment(file, self.classes, self.entry.segments), f"{file}", "segment"
            )
        if marked and not stated:
            raise InputError(
                f"{file} is model-labelled, and so no annotation\n"
                "Leave such a file out. If someone has corrected it since, list it under the case's corrections, or "
                "declare the slices that they checked."
            )
        if marked:
            self.notes.append(Note("These model-labelled masks count as annotation, since slices says so"))
        return self._outlined(labels)

    def _outlined(self, labels: np.ndarray) -> np.ndarray:
        slices, file = self.entry.slices or self.slices, self.entry.mask
        if slices == "painted" and file and is_rtstruct(file):
            from monai_semiweak.data.formats.rtstruct import contoured_axis

            slices = {AXES[contoured_axis(file, self.scan)]: "painted"}
        if slices is None and min(labels.shape) > 1 and not says_itself(labels, self.classes):
            if self.version > 1:
                raise InputError(UNSTATED)
            self.notes.append(Note(GUESSED))
        check_outlines(labels, slices, self.classes, self.scan)
        kept = annotated_part(labels, slices, self.classes, self.scan.spacing)
        if slices and not vouches(slices) and (found := specks(kept, self.classes)):
            self.notes.append(Note(SPECKS, in_words(found)))
        return kept

    def _structures(self) -> np.ndarray:
        """From a file for each, in which any value but 0 is the structure."""
        names, files = list(self.entry.structures), list(self.entry.structures.values())

        def mask(n: int) -> np.ndarray:
            if is_model_labelled(files[n]) and not vouches(self.entry.slices):
                raise InputError(f"{files[n]} is model-labelled. List it under the case's corrections.")
            found = read_label_map(files[n], frame=self.entry.frame)
            inside = replace(found, voxels=(found.voxels != 0).view(np.uint8))
            place = partial(
                align_labels, inside, self.scan, unannotated=2, background=0, cropped=is_segmentation(files[n])
            )
            return aligned(lambda by_index: place(by_index=by_index), self.entry, self.notes) == 1

        segments = Segments(files[0].parent, names, range(len(names)), mask, self.scan.shape, self.scan.affine)
        segments = segments.renamed(self.entry.segments or {})
        listed = {class_number(name, self.classes) for name in segments.names}
        self._refuse_unlisted([self.classes.names[n] for n in self.classes.foreground if n not in listed], "it", "mask")
        empty = 0 if self.classes.background else len(self.classes)
        return segments.class_numbers(self.classes, self.priority, empty).voxels[0]

    def _refuse_unlisted(self, absent: Sequence[str], where: str, part: str) -> None:
        if absent and self.entry.not_annotated is None:
            raise InputError(
                f"{where} has no {part} for {', '.join(absent)}\n"
                "If nobody looked for such a class, list it under the case's not_annotated. If a class without a "
                f"{part} is always absent, write not_annotated: [] once, at the top."
            )

    def _corrected(self, correction: Correction) -> np.ndarray:
        file = correction.file
        if correction.checked == "all":
            return self._read_prediction(file)
        return self._vouched(file, self.changes(file, self.originals), correction.checked or {})

    def _vouched(self, file: Path, changes: Changes | None, checked: dict | None = None) -> np.ndarray:
        if changes is None and not checked and not is_untouched(file):
            raise InputError(
                f"{file} began as a model's prediction, but what the model wrote is not at hand to compare it with\n"
                "Name the folder that predict wrote, with its hidden .originals, under predictions in the manifest. "
                "Or give the case's slices as a list of those that someone has checked."
            )
        labels, unannotated = changes.labels if changes else self._read_prediction(file), len(self.classes)
        slices = dict(changes.vouched_slices()) if changes else {}
        for name, indices in (checked or {}).items():
            slices[AXES.index(name)] = sorted({*slices.get(AXES.index(name), []), *indices})
        kept = only_slices(labels, slices, unannotated)
        parts = [in_words(slices)] if any(slices.values()) and min(labels.shape) > 1 else []
        if changes and changes.islands.any():
            kept[changes.islands] = labels[changes.islands]
            parts.append("whole pieces")
        if (kept == unannotated).all():
            self.notes.append(Note("Nobody has changed these predictions, so they do not count as annotation"))
        else:
            self.notes.append(Note("Of these corrected predictions, only what was changed counts", ", ".join(parts)))
        return kept

    def _read_prediction(self, file: Path) -> np.ndarray:
        """Slicer makes up names for the segments of a label map that it opens, but keeps their values."""
        by_value = dict(zip(self.classes.values, self.classes.names))
        unknown = {name: value for name, value in segment_names(file).items() if match_name(name, self.classes) is None}
        names = {name: by_value[value] for name, value in unknown.items() if value in by_value}
        return replace(self, entry=self._with(segments=names | (self.entry.segments or {})))._read(file)

    def _read(self, file: Path) -> np.ndarray:
        entry = self.entry

        def read(file: Path, like: Scan) -> np.ndarray:
            known = self.classes, entry.unannotated or [], self.priority
            labels = partial(read_labels, file, like, *known, frame=entry.frame, rename=entry.segments)
            return aligned(lambda by_index: labels(by_index=by_index), entry, self.notes)

        return stacked_labels(file, self.scan, read, len(self.classes)) if is_stack(file) else read(file, self.scan)

    def _with(self, **settings: object) -> Entry:
        return self.entry.model_copy(update=settings)


def vouches(slices: Slices | None) -> bool:
    """Paint shows that someone looked at a slice only where no model painted."""
    return slices == "all" or (isinstance(slices, dict) and "painted" not in slices.values())
