"""Which slices of a mask were annotated."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence

import numpy as np

from monai_semiweak.annotations import Region
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.manifest.fields import AXES, Slices
from monai_semiweak.data.manifest.outlines import cut_off_block, only_strokes
from monai_semiweak.data.manifest.painted import occupied_slices, painted_slices
from monai_semiweak.data.scan import Scan, slice_axis, thick_axis
from monai_semiweak.errors import InputError


def slice_region(shape: Sequence[int], axis: int, index: int) -> Region:
    if index >= shape[axis]:
        raise InputError(f"there is no slice {index} along {AXES[axis]}: they count from 0 to {shape[axis] - 1}")
    return Region.slice(shape, axis, index)


def annotated_part(labels: np.ndarray, slices: Slices | None, classes: Classes, spacing: np.ndarray) -> np.ndarray:
    """`labels`, unannotated outside `slices`. With no setting, what looks like a few painted slices is refused."""
    if slices == "all" or (slices is None and not classes.background):
        return labels
    painted = (labels >= classes.foreground.start) & (labels < len(classes))
    if slices is None:
        if found := looks_painted(labels, painted, spacing):
            raise InputError(
                f"its mask holds structures only on slices {_describe(found)}, and background on all others\n"
                'If only the painted slices were annotated, add "slices": "painted" to dataset.json or the manifest. '
                'If the masks really are dense, add "slices": "all". '
                "semiweak draft FOLDER --update --slices painted, or all, does that for you."
            )
        return labels
    chosen = find_slices(painted, spacing) if slices == "painted" else _declared(slices, labels, painted, spacing)
    return only_slices(labels, chosen, len(classes))


def only_slices(labels: np.ndarray, chosen: Mapping[int, Sequence[int]], unannotated: int) -> np.ndarray:
    kept = np.full(labels.shape, unannotated, labels.dtype)
    for axis, indices in chosen.items():
        for index in indices:
            key = slice_region(labels.shape, axis, index).key
            kept[key] = labels[key]
    return kept


def says_itself(labels: np.ndarray, classes: Classes) -> bool:
    """Whether the file marks whole slices as unannotated, and so tells which were annotated."""
    if labels.max() < len(classes):
        return False
    return any(len(occupied_slices(labels < len(classes), axis)) < labels.shape[axis] for axis in range(3))


def specks(kept: np.ndarray, classes: Classes) -> dict[int, list[int]]:
    """The annotated slices with under a fiftieth of the paint of the fullest, unless it is a structure's tip."""
    found: dict[int, list[int]] = {}
    annotated = kept < len(classes)
    for axis in range(3 * (min(kept.shape) > 1)):
        whole = np.flatnonzero(annotated.all(tuple({0, 1, 2} - {axis}))).tolist()
        paint = {n: np.moveaxis(kept, axis, 0)[n] >= classes.foreground.start for n in whole}
        areas = {n: np.count_nonzero(one) for n, one in paint.items()}
        for n in whole:
            tip = any((paint[n] & paint[other]).any() for other in (n - 1, n + 1) if other in paint)
            if 0 < 50 * areas[n] < max(areas.values()) and not tip:
                found.setdefault(axis, []).append(n)
    return found


def in_words(slices: Mapping[int, Sequence[int]]) -> str:
    return " and ".join(f"{AXES[axis]} {', '.join(map(str, indices))}" for axis, indices in slices.items() if indices)


def check_outlines(labels: np.ndarray, slices: Slices | None, classes: Classes, scan: Scan) -> None:
    """Refuse scribbles, or a block of slices, whose surroundings would be learned as background."""
    if slices not in (None, "painted") or not classes.background or 2 * np.count_nonzero(labels == 0) < labels.size:
        return
    painted = (labels > 0) & (labels < len(classes))
    if only_strokes(painted, scan):
        raise InputError(
            "its mask holds only thin strokes that follow no edge of the image, and background everywhere else\n"
            "If these are scribbles, give the file as scribbles in a manifest, with strokes on the background too: "
            'see docs/annotating.md. If the masks really are dense, add "slices": "all".'
        )
    if slices is None and (found := cut_off_block(painted, scan)) and not painted_slices(painted, scan.spacing):
        raise InputError(
            f"its mask stops abruptly around slices {_describe(found)}, where the image shows the structure going on\n"
            f'If only those slices were annotated, add "slices": {{"{AXES[min(found)]}": "painted"}} to dataset.json '
            'or the manifest. If the masks really are dense, add "slices": "all".'
        )


def looks_painted(labels: np.ndarray, painted: np.ndarray, spacing: np.ndarray) -> dict[int, list[int]]:
    """The slices, if only a few seem to have been painted among zeros. A small lesion on one slice may have been."""
    return _among_background(labels, painted_slices(painted, spacing) or _lone_slices(painted, spacing))


def _among_background(labels: np.ndarray, found: dict[int, list[int]]) -> dict[int, list[int]]:
    """`found`, unless the file itself marks the other slices as unannotated."""
    others = labels
    for axis, indices in found.items():
        others = np.delete(others, indices, axis)
    return found if found and 2 * np.count_nonzero(others == 0) > others.size else {}


def _lone_slices(painted: np.ndarray, spacing: np.ndarray) -> dict[int, list[int]]:
    """Too little paint to look flat, but no two of its slices touch."""
    if min(painted.shape) > 1:
        for axis in (slice_axis(painted.shape, spacing), 2, 1, 0):
            if (span := occupied_slices(painted, axis)) and not (np.diff(span) == 1).any():
                return {axis: span}
    return {}


def find_slices(painted: np.ndarray, spacing: np.ndarray) -> dict[int, list[int]]:
    """The painted slices of a mask that is known to have been painted on some."""
    if not painted.any():
        return {}
    if found := painted_slices(painted, spacing) or _lone_slices(painted, spacing):
        return found
    if min(painted.shape) > 1 and thick_axis(spacing) is None:
        raise InputError(
            "its mask does not show along which axis slices were painted\n"
            'Name the axis, as in "slices": {"k": "painted"}, or give a densely labelled case "slices": "all". '
            "semiweak draft FOLDER --update --axis k does the first for you."
        )
    axis = slice_axis(painted.shape, spacing)
    return {axis: occupied_slices(painted, axis)}


def _declared(slices: Mapping, labels: np.ndarray, painted: np.ndarray, spacing: np.ndarray) -> dict[int, list[int]]:
    """A dense mask may be cut down to any slices. Painted slices that are left out while others count are a slip."""
    found = _among_background(labels, painted_slices(painted, spacing))
    chosen = {}
    for name, indices in slices.items():
        axis = AXES.index(name)
        if indices == "painted":
            if len(slices) > 1 and not found and painted.any():
                raise InputError("its painted slices cannot be told from those that cross them\nList them by number.")
            indices = found.get(axis, []) if found else occupied_slices(painted, axis)
        chosen[axis] = indices
    declared, seen = ({(axis, index) for axis in by_axis for index in by_axis[axis]} for by_axis in (chosen, found))
    if seen - declared and (declared - seen or not declared):
        raise InputError(
            f"its mask is painted on slices {_describe(found)}, but {json.dumps(slices)} are declared\n"
            "Slices count from 0, along the axes i, j and k of the image's file. Declare each one that was annotated. "
            "If you read the numbers in 3D Slicer 5.8 or later, add numbering: slicer_5.8."
        )
    return chosen


def _describe(slices: dict[int, list[int]]) -> str:
    return json.dumps({AXES[axis]: indices for axis, indices in slices.items()})
