"""From the values in a label file to class numbers."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats.dtypes import integer_type
from monai_semiweak.data.formats.files import PICTURES, ending
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

MAX_VALUE = 0xFFFFFF
_ROUNDING = 0.01
_SHOWN = 8


def whole_numbers(scan: Scan) -> Scan:
    """A label map's one channel as integers. A value that is a rounding error away from one is that one."""
    path, voxels = scan.source, scan.voxels
    if len(voxels) > 1:
        raise InputError(f"{path} has {len(voxels)} channels. A label map has one, with a value for each class.")
    low, high = float(voxels.min()), float(voxels.max())
    if not -MAX_VALUE <= low <= high <= MAX_VALUE:
        raise InputError(
            f"{path} holds values from {low:g} to {high:g}. Labels are whole numbers within ±{MAX_VALUE:,}: "
            "give unannotated voxels one such as 255, and declare it."
        )
    if voxels.dtype.kind != "f":
        return scan
    whole = np.empty_like(voxels, integer_type(round(low), round(high)))
    for plane, result in zip(voxels.T, whole.T):
        result[...] = np.rint(plane)
        if (fractions := plane[np.abs(plane - result) > _ROUNDING]).size:
            raise InputError(
                f"{path} holds values that are not whole numbers, such as {fractions[0]:g}. If it is a label map that "
                "was resampled, do that again with nearest-neighbour interpolation."
            )
    return replace(scan, voxels=whole)


def class_numbers(readings: Sequence[Scan], classes: Classes, unannotated: Collection[int]) -> Scan:
    """The class numbers of the reading whose values are declared; `len(classes)` where unannotated."""
    numbers = {value: n for n, value in enumerate(classes.values)} | dict.fromkeys(unannotated, len(classes))
    scan = readings[0]
    if len(readings) > 1:
        # Colours that are all classes come before indices, since programs that shrink a PNG reorder its palette.
        fitting = [r for r in reversed(readings) if np.isin(r.voxels, classes.values).all()]
        fitting += [r for r in readings if np.isin(r.voxels, list(numbers)).all()]
        scan = fitting[0] if fitting else scan
    undeclared = len(classes) + 1
    low, high = min(int(scan.voxels.min()), 0), max(int(scan.voxels.max()), 0)
    table = np.full(high - low + 1, undeclared, np.min_scalar_type(undeclared))
    for value, number in numbers.items():
        if low <= value <= high:
            table[value] = number  # negative values count from the table's end
    labels = table[scan.voxels.T].T
    if labels.max() == undeclared:
        raise _undeclared(scan, np.unique(scan.voxels[labels == undeclared]).tolist(), classes)
    return replace(scan, voxels=labels)


def _undeclared(scan: Scan, values: list[int], classes: Classes) -> InputError:
    picture = scan.source is not None and ending(scan.source) in PICTURES
    shown = [f"{value} (0x{value:06X})" if picture and value > 255 else str(value) for value in values[:_SHOWN]]
    more = f" and {len(values) - _SHOWN} more" if len(values) > _SHOWN else ""
    declared = ", ".join(f"{value} = {name}" for name, value in zip(classes.names, classes.values))
    hint = " A colour is declared as the integer 0xRRGGBB; save masks without smoothing." * picture
    return InputError(
        f"{scan.source} holds the undeclared label value(s) {', '.join(shown)}{more}; the classes are {declared}. "
        f"Declare each as a class or as unannotated, or mend the file.{hint}"
    )
