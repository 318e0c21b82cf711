"""From what 3D Slicer sends to what the expert vouches for.

Slicer sends a whole volume, often pre-filled by a model, and does not say which slices were done. So the expert dabs
each finished slice with a segment kept for that. Nothing else counts.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from monai_semiweak.active.stack import annotated_slices
from monai_semiweak.annotations import Region
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import read_label_map, read_labels, segment_names
from monai_semiweak.data.formats.segments import match_name
from monai_semiweak.data.manifest.fields import AXES
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

SLICE_DONE, VOLUME_DONE = MARKERS = ("slice done", "volume done")
SCRIBBLES = ("foreground_scribbles", "background_scribbles")


def segments_for(classes: Classes) -> list[str]:
    """The segments that the expert is given. A result holds the value n + 1 for the nth."""
    return [*(classes.names[n] for n in classes.foreground), *MARKERS]


def read_marked(path: Path, params: Mapping[str, Any], scan: Scan, classes: Classes) -> np.ndarray:
    """Class numbers on the slices that are marked as done, and `len(classes)` elsewhere and under the marks."""
    unannotated = len(classes)
    known = Classes((*classes.names, *MARKERS, *SCRIBBLES), tuple(range(unannotated + 4)), classes.background)
    if segment_names(path):
        # Here segments may overlap, and a mark must not be lost under a structure.
        painted = read_labels(path, scan, known, priority=[*MARKERS, *SCRIBBLES])
    else:
        painted = _read_by_position(path, params.get("label_info"), scan, known)
    labels = np.minimum(painted, unannotated)
    dabs, whole = (painted == known.names.index(marker) for marker in (SLICE_DONE, VOLUME_DONE))
    if whole.any():
        if not annotated_slices(~whole, 2).all():
            raise InputError(f"'{VOLUME_DONE}' hides much of a slice. Erase it, and dab a corner.")
        return labels
    kept = np.full_like(labels, unannotated)
    for axis, index in _dabbed_slices(dabs):
        key = Region.slice(scan.shape, axis, index).key
        if not annotated_slices(~dabs[key], axis).all():
            raise InputError(f"'{SLICE_DONE}' hides much of slice {AXES[axis]} {index}. Erase it, and dab a corner.")
        kept[key] = labels[key]
    return kept


def _read_by_position(path: Path, label_info: Any, scan: Scan, known: Classes) -> np.ndarray:
    """Slicer numbers the segments that it exports from 1. Its `idx` also counts those that it left out."""
    if not isinstance(label_info, list) or not all(isinstance(one, dict) and "name" in one for one in label_info):
        raise InputError(
            "The label does not name its segments. Send label_info: [{name: ...}] for the values 1, 2, ..."
        )
    names = [str(one["name"]) for one in label_info]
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


def _dabbed_slices(dabs: np.ndarray) -> set[tuple[int, int]]:
    """Each dab lies flat in its slice, which tells the axis. A guess could pass a prediction off as annotation."""
    if not dabs.any():
        raise InputError(
            f"No slice is marked as done. Put a dab of the segment '{SLICE_DONE}' in a corner of each slice that you "
            f"finished, an empty one too, or a dab of '{VOLUME_DONE}' anywhere if you checked every slice."
        )
    if 1 in dabs.shape:
        return {(dabs.shape.index(1), 0)}
    found = set()
    for box in ndimage.find_objects(ndimage.label(dabs, np.ones((3, 3, 3)))[0]):
        flat = [axis for axis, span in enumerate(box) if span.stop - span.start == 1]
        dab = f"The dab of '{SLICE_DONE}' at " + ", ".join(f"{name} {span.start}" for name, span in zip(AXES, box))
        if len(flat) > 1:
            raise InputError(f"{dab} is too small to show which view it was made in. Make it larger.")
        if not flat:
            raise InputError(
                f"{dab} spans several slices. Dabs must not touch, so put those of neighbouring slices in different "
                "corners. Turn the sphere brush off, and rotate the view to the volume's plane."
            )
        found.add((flat[0], box[flat[0]].start))
    return found
