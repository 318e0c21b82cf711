"""From the slices that someone has typed, by position or by number, to those of the scan's file."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from monai_semiweak.annotations import Note
from monai_semiweak.data.manifest.fields import AXES
from monai_semiweak.data.manifest.label_files import LabelFiles
from monai_semiweak.data.positions import is_left_handed, position_of, slice_at
from monai_semiweak.errors import InputError

ASSUMED = (
    "3D Slicer 5.8 and later numbers the k of these scans from the other end than their files do. The files' numbers "
    "were assumed. Settle it in the manifest with numbering: file, or numbering: slicer_5.8"
)


def as_in_the_file(files: LabelFiles) -> LabelFiles:
    entry, scan, last = files.entry, files.scan, files.scan.shape[2] - 1
    reverse, typed = entry.numbering == "slicer_5.8" and is_left_handed(scan), []

    def along_k(number: int) -> int:
        typed.append(number)
        return last - number if reverse else number

    def index(axis: str, one: int | str) -> int:
        if isinstance(one, str):
            return slice_at(scan, AXES.index(axis), one)
        return along_k(one) if axis == "k" and one <= last else one  # one past the end is refused as it was typed

    def slices(chosen: Any) -> Any:
        if not isinstance(chosen, dict):
            return chosen
        return {
            axis: ones if isinstance(ones, str) else [index(axis, one) for one in ones] for axis, ones in chosen.items()
        }

    def changed(model: Any, **values: Any) -> Any:
        return model.model_copy(update=values)

    own = slices(entry.slices)
    shared = files.slices if own or not (entry.mask or entry.structures) else slices(files.slices)
    of_mask = len(typed)
    entry = changed(
        entry,
        slices=own,
        corrections=[changed(one, checked=slices(one.checked)) for one in entry.corrections],
        points=entry.points and [one if one.k is None else changed(one, k=index("k", one.k)) for one in entry.points],
        boxes=entry.boxes and [changed(one, k=one.k and tuple(sorted(map(along_k, one.k)))) for one in entry.boxes],
        exhaustive_boxes=slices(entry.exhaustive_boxes),
        exhaustive_points=slices(entry.exhaustive_points),
        slice_labels={
            axis: {index(axis, one): names for one, names in by_slice.items()}
            for axis, by_slice in entry.slice_labels.items()
        },
    )
    # A mask that is painted on the typed slices, and on no others, shows how they were counted.
    in_doubt = typed and entry.numbering is None and is_left_handed(scan)
    if in_doubt and not (of_mask == len(typed) and files.is_painted_only_on(typed)):
        if files.version > 1:
            raise InputError(
                f"its slice k {typed[0]} could be that at {position_of(scan, 2, typed[0])} or that at "
                f"{position_of(scan, 2, last - typed[0])}: 3D Slicer 5.8 and later numbers them the other way\n"
                "Give slices by their positions. Or say in the manifest where the numbers come from: "
                "numbering: slicer_5.8, or numbering: file for an older Slicer or a script."
            )
        files.notes.append(Note(ASSUMED))
    return replace(files, entry=entry, slices=shared)
