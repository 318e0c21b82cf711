"""Masks that are kept as a numbered picture for each slice, of which some may be missing."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from monai_semiweak.data.formats import split_ending
from monai_semiweak.data.formats.folders import is_stack, pictures_of
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError


def stacked_labels(stack: Path, scan: Scan, read: Callable[[Path, Scan], np.ndarray], unannotated: int) -> np.ndarray:
    """Each picture on the slice that has its number. A slice with none is unannotated."""
    if scan.source is None or not is_stack(scan.source):
        if stack.is_dir():
            return read(stack, scan)
        raise InputError(f"{stack} names a picture for each slice, but {scan.source} has no numbered slices")
    slices = {number: (k, file) for k, (number, file) in enumerate(sorted(_numbered(scan.source).items()))}
    labels = np.full(scan.shape, unannotated, np.min_scalar_type(unannotated), order="F")
    for number, file in _numbered(stack).items():
        if number not in slices:
            raise InputError(f"{file} has no slice of its number in {scan.source}. Number both alike.")
        k, picture = slices[number]
        labels[..., k : k + 1] = read(file, replace(scan, voxels=scan.voxels[..., k : k + 1], source=picture))
    return labels


def _numbered(stack: Path) -> dict[int, Path]:
    found: dict[int, Path] = {}
    for file in pictures_of(stack):
        numbers = re.findall(r"\d+", split_ending(file)[0])
        if not numbers or found.setdefault(int(numbers[-1]), file) != file:
            raise InputError(f"{file} has no slice number of its own. Keep one numbered picture for each slice.")
    return found
