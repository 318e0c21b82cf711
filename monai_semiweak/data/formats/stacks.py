"""A folder of numbered pictures, as the slices of one volume."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from monai_semiweak.data.formats import pictures, tiff
from monai_semiweak.data.formats.files import is_tiff
from monai_semiweak.data.formats.folders import numbered_slices
from monai_semiweak.data.formats.guards import check_size, reading
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError


def count_channels(folder: Path) -> int:
    return len(_readings(numbered_slices(folder)[0], mask=False)[0].voxels)


def read(folder: Path) -> Scan:
    return _stacks(folder, mask=False)[0]


def read_mask(folder: Path) -> list[Scan]:
    return _stacks(folder, mask=True)


def _stacks(folder: Path, *, mask: bool) -> list[Scan]:
    first, *others = numbered_slices(folder)
    slices = [_readings(first, mask=mask)]
    check_size(folder, (*slices[0][0].voxels.shape, 1 + len(others)))
    slices += [_readings(file, mask=mask) for file in others]
    # An empty slice of a coloured mask is grey too, so slices can differ in their count of readings.
    count = max(map(len, slices))
    return [_stack(folder, [readings[min(n, len(readings) - 1)] for readings in slices]) for n in range(count)]


def _readings(file: Path, *, mask: bool) -> list[Scan]:
    module = tiff if is_tiff(file) else pictures
    with reading(file):
        return module.read_mask(file) if mask else [module.read(file)]


def _stack(folder: Path, slices: Sequence[Scan]) -> Scan:
    fullest = max(slices, key=lambda scan: len(scan.voxels))
    for scan in slices:
        if scan.shape != (*slices[0].shape[:2], 1):
            raise InputError(f"{scan.source} is not one slice of the size of {slices[0].source}. Move it elsewhere.")
    voxels = np.concatenate([np.broadcast_to(scan.voxels, fullest.voxels.shape).T for scan in slices]).T
    return replace(fullest, voxels=voxels, affine=np.eye(4), source=folder, placements=())
