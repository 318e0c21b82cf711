"""Slices by their place in millimetres, which every viewer agrees on.

A slice's number does not: from version 5.8, 3D Slicer reverses the k axis of a left-handed volume as it loads.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from monai_semiweak.data.formats.folders import is_picture
from monai_semiweak.data.formats.grids import viewer_affine
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

_POSITIVE, _NEGATIVE = "RAS", "LPI"
_COORDINATE = re.compile(r"([RASLPI])\s*:?\s*([-+]?\d+(?:[.,]\d+)?)\s*(?:mm)?", re.IGNORECASE)


def is_left_handed(scan: Scan) -> bool:
    """Whether Slicer's versions disagree on the numbers of its slices along k."""
    return scan.shape[2] > 1 and bool(np.linalg.det(viewer_affine(scan)[:3, :3]) < 0)


def position_of(scan: Scan, axis: int, index: int) -> str:
    """As in `S 12.5 mm`. No single coordinate names a tilted slice, so that gets all three of its middle."""
    if _is_stack(scan):
        return f"{'ijk'[axis]} {index}"
    across = _across(scan, axis)
    return position_of_voxel(scan, _middle(scan, axis, index)[:3].tolist(), range(3) if across is None else [across])


def position_of_voxel(scan: Scan, voxel: Sequence[float], named: Iterable[int] = range(3)) -> str:
    point = viewer_affine(scan) @ [*voxel, 1]
    decimals = max(1, math.ceil(math.log10(4 / scan.spacing.min())))  # steps of at most a quarter voxel
    return " ".join(f"{_POSITIVE[n]} {round(point[n], decimals) + 0.0:.{decimals}f}" for n in named) + " mm"


def parse_position(text: str) -> dict[int, float]:
    """RAS coordinates by their axis, from what Slicer shows: `S: 12.5000mm`, or `(L 3.1, A 20.0, I 12.5)`."""
    text = text.replace("\N{MINUS SIGN}", "-")
    found = [(letter.upper(), float(number.replace(",", "."))) for letter, number in _COORDINATE.findall(text)]
    point = {(_POSITIVE + _NEGATIVE).index(letter) % 3: -mm if letter in _NEGATIVE else mm for letter, mm in found}
    if len(found) not in (1, 3) or len(point) != len(found) or _COORDINATE.sub("", text).strip("(),; "):
        raise InputError(f"{text!r} is no position. Write one as in S 12.5 mm, or as in R 3.1 A 20.0 S 12.5 mm.")
    return point


def slice_at(scan: Scan, axis: int, position: str) -> int:
    """The number, in the scan's file, of the slice along `axis` that holds this position."""
    point, across = parse_position(position), _across(scan, axis)
    if _is_stack(scan):
        raise InputError(f"a stack of pictures has no place in millimetres, so give the number of slice {position!r}")
    if len(point) == 1 and across is None:
        raise InputError(
            f"its slices along {'ijk'[axis]} are tilted, so {position!r} lies on several\n"
            f"Give all three coordinates that the Data Probe shows, as in {position_of(scan, axis, 0)}."
        )
    if across is not None and across not in point:
        raise InputError(
            f"{position!r} is no slice along {'ijk'[axis]}, whose positions are like {position_of(scan, axis, 0)}\n"
            "Name the slice's own axis, as in {i: [...]}. Leave out the commas between three coordinates."
        )
    place = viewer_affine(scan) @ _middle(scan, axis, 0)
    place[list(point)] = list(point.values())
    index = math.floor(np.linalg.solve(viewer_affine(scan), place)[axis] + 0.5)
    if not 0 <= index < scan.shape[axis]:
        first, last = (position_of(scan, axis, end) for end in (0, scan.shape[axis] - 1))
        raise InputError(f"there is no slice at {position!r}: along {'ijk'[axis]} they run from {first} to {last}")
    return index


def _middle(scan: Scan, axis: int, index: int) -> np.ndarray:
    return np.array([*(index if n == axis else (size - 1) / 2 for n, size in enumerate(scan.shape)), 1])


def _across(scan: Scan, axis: int) -> int | None:
    """The coordinate that tells the slices apart, if it changes by less than half a slice within one."""
    steps = np.abs(viewer_affine(scan)[:3, :3])
    across = int(steps[:, axis].argmax())
    drift = np.delete(steps[across] * np.subtract(scan.shape, 1), axis).sum()
    return across if 2 * drift < steps[across, axis] else None


def _is_stack(scan: Scan) -> bool:
    """Viewers give pictures a spacing of their own choice, but all number them alike."""
    return scan.source is not None and is_picture(scan.source)
