"""From what 3D Slicer sends to what the expert vouches for.

Slicer sends a whole volume, often pre-filled by a model, and does not say which slices were done. So the expert dabs
each finished slice with a segment kept for that. Nothing else counts.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from monai_semiweak.active.stack import annotated_slices
from monai_semiweak.annotations import Region
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import read_label_map, read_labels, segment_names
from monai_semiweak.data.formats.segments import match_name
from monai_semiweak.data.positions import position_of, position_of_voxel
from monai_semiweak.data.scan import Scan, slice_axis
from monai_semiweak.errors import InputError

SLICE_DONE, VOLUME_DONE = MARKERS = ("slice done", "volume done")
SCRIBBLES = ("foreground_scribbles", "background_scribbles")
HOW_TO_MARK = (
    f"Put a dab of the segment '{SLICE_DONE}' in a corner of each slice that you finished, an empty one too, or a dab "
    f"of '{VOLUME_DONE}' anywhere if you checked every slice."
)
Slice = tuple[int, int]  # an axis of the scan's file, and the slice's number along it


def segments_for(classes: Classes) -> list[str]:
    """The segments that the expert is given. A result holds the value n + 1 for the nth."""
    return [*(classes.names[n] for n in classes.foreground), *MARKERS]


def as_segments(labels: np.ndarray, classes: Classes) -> np.ndarray:
    """Clients number the structures from 1, whatever their values, and show nothing for 0."""
    values = np.zeros(len(classes) + 1, np.min_scalar_type(len(classes) + len(MARKERS)))
    values[classes.foreground] = range(1, len(classes.foreground) + 1)
    return values[labels]


@dataclass(frozen=True, eq=False)
class Marked:
    """`labels` are class numbers on the `slices` with a dab, or throughout a volume that is done as a `whole`.

    Elsewhere, and under the dabs, they are the number of classes, which means unannotated. `left_out` says whether a
    structure was painted elsewhere.
    """

    labels: np.ndarray
    slices: set[Slice]
    whole: bool
    left_out: bool = False


def read_marked(path: Path, params: Mapping[str, Any], scan: Scan, classes: Classes) -> Marked:
    unannotated = len(classes)
    known = Classes((*classes.names, *MARKERS, *SCRIBBLES), tuple(range(unannotated + 4)), classes.background)
    if segment_names(path):
        # Here segments may overlap, and a mark must not be lost under a structure.
        painted = read_labels(path, scan, known, priority=[*MARKERS, *SCRIBBLES])
    else:
        painted = _read_by_position(path, names_in(path, params), scan, known)
    labels = np.minimum(painted, unannotated)
    dabs, whole = (painted == known.names.index(marker) for marker in MARKERS)
    if not (dabs.any() or whole.any()):
        raise InputError(f"No slice is marked as done. {HOW_TO_MARK}")
    if not annotated_slices(~whole, 2).all():
        raise InputError(f"'{VOLUME_DONE}' hides much of a slice. Erase it, and dab a corner.")
    slices = _dabbed_slices(dabs, scan)
    for axis, index in slices:
        if not annotated_slices(~dabs[plane(scan.shape, (axis, index))], axis).all():
            place = position_of(scan, axis, index)
            raise InputError(f"'{SLICE_DONE}' hides much of the slice at {place}. Erase it, and dab a corner.")
    if whole.any():
        return Marked(labels, slices, whole=True)
    elsewhere = ~on_slices(scan.shape, slices)
    left_out = bool((elsewhere & (labels >= classes.foreground.start) & (labels < unannotated)).any())
    labels[elsewhere] = unannotated
    return Marked(labels, slices, whole=False, left_out=left_out)


def names_in(path: Path, params: Mapping[str, Any]) -> list[str]:
    """Those of all segments, the empty ones too."""
    if names := segment_names(path):
        return list(names)
    info = params.get("label_info")
    if not isinstance(info, list) or not all(isinstance(one, dict) and "name" in one for one in info):
        raise InputError(
            "The label does not name its segments. Send label_info: [{name: ...}] for the values 1, 2, ..."
        )
    return [str(one["name"]) for one in info]


def plane(shape: Sequence[int], where: Slice) -> tuple[slice, ...]:
    return Region.slice(shape, *where).key


def on_slices(shape: Sequence[int], slices: Iterable[Slice]) -> np.ndarray:
    inside = np.zeros(shape, bool, order="F")
    for where in slices:
        inside[plane(shape, where)] = True
    return inside


def _read_by_position(path: Path, names: Sequence[str], scan: Scan, known: Classes) -> np.ndarray:
    """Slicer numbers the segments that it exports from 1. Its `idx` also counts those that it left out."""
    in_file = Classes(("background", *names), tuple(range(len(names) + 1)))
    numbers = np.full(len(in_file) + 1, len(known), np.min_scalar_type(len(known)))
    if known.background:
        numbers[0] = 0
    for value in np.unique(read_label_map(path).voxels).tolist():
        if not 0 <= value <= len(names):
            raise InputError(f"The label holds the value {value}, but names only {len(names)} segments.")
        if value and (number := match_name(names[value - 1], known)) is None:
            expected = ", ".join(name for name in known.names if name not in SCRIBBLES)
            raise InputError(f"The segment '{names[value - 1]}' is none of {expected}. Rename or remove it.")
        if value:
            numbers[value] = number
    return numbers[read_labels(path, scan, in_file)]


def _boxes(dabs: np.ndarray) -> Iterator[list[slice]]:
    """Around each dab. Searching only the runs of slices that hold any keeps a large scan quick."""
    for (run,) in ndimage.find_objects(ndimage.label(dabs.any((0, 1)))[0]):
        for k, j, i in ndimage.find_objects(ndimage.label(dabs[..., run].T, np.ones((3, 3, 3)))[0]):
            yield [i, j, slice(run.start + k.start, run.start + k.stop)]


def _dabbed_slices(dabs: np.ndarray, scan: Scan) -> set[Slice]:
    """Each dab lies flat in its slice, which tells the axis. A guess could pass a prediction off as annotation."""
    if 1 in dabs.shape:
        return {(slice_axis(scan.shape, scan.spacing), 0)}
    found = set()
    for box in _boxes(dabs):
        flat = [axis for axis, span in enumerate(box) if span.stop - span.start == 1]
        dab = f"The dab of '{SLICE_DONE}' at {position_of_voxel(scan, [span.start for span in box])}"
        if len(flat) > 1:
            raise InputError(f"{dab} is too small to show which view it was made in. Make it larger.")
        if not flat:
            raise InputError(
                f"{dab} spans several slices. Dabs must not touch, so put those of neighbouring slices in different "
                "corners. Turn the sphere brush off, and rotate the view to the volume's plane."
            )
        found.add((flat[0], box[flat[0]].start))
    return found
