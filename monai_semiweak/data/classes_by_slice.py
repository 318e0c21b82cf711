"""Which classes each case and slice shows. Splits, budgets and simulations share one reading of each case."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from monai_semiweak.data.dataset import Case
from monai_semiweak.data.scan import slice_axis
from monai_semiweak.errors import InputError

_READERS = min(4, os.cpu_count() or 1)
_known: dict[tuple[str, str], ClassesBySlice] = {}


@dataclass(frozen=True, eq=False)
class ClassesBySlice:
    """A case's annotation in a few kilobytes.

    Attributes:
        classes: (C,), true where annotation of any kind shows that the case holds a class.
        slices: for each axis, (slices, C + 1), true where a slice has a mark of a class or, last, a voxel with none.
        spacing: the voxels' size along each axis.
    """

    classes: np.ndarray
    slices: tuple[np.ndarray, ...]
    spacing: np.ndarray

    @property
    def dense(self) -> bool:
        return not self.slices[0][:, -1].any()

    def slicing_axis(self, axis: int | None = None) -> int:
        """`axis`, unless the image is a single slice. By default the axis that people draw on."""
        if axis not in (None, 0, 1, 2):
            raise InputError(f"the slice axis must be 0, 1 or 2, not {axis}")
        shape = [len(table) for table in self.slices]
        return slice_axis(shape, self.spacing) if axis is None or 1 in shape else axis


def survey(cases: Sequence[Case]) -> list[ClassesBySlice]:
    """The contents of each case. One that has a signature is read only once in a process."""
    with ThreadPoolExecutor(_READERS) as readers:
        found = readers.map(_contents, cases)
        return list(tqdm(found, "Reading labels", len(cases), leave=False, unit="case", delay=2, disable=None))


def _contents(case: Case) -> ClassesBySlice:
    if case.signature is None:
        return _read(case)
    key = case.name, case.signature
    if key not in _known:
        _known[key] = _read(case)
    return _known[key]


def _read(case: Case) -> ClassesBySlice:
    try:
        scan, annotation = case.load()
    except InputError as error:
        raise InputError(f"{case.name}: {error}") from error
    count = annotation.num_classes
    slices = tuple(np.zeros((size, count + 1), bool) for size in annotation.shape)
    for label in range(count + 1):
        held = annotation.index == label if label < count else annotation.index >= count
        columns = np.asarray(held.any(axis=2))
        for table, shown in zip(slices, (columns.any(axis=1), columns.any(axis=0), held.any(axis=(0, 1)))):
            table[:, label] = shown
    classes = np.asarray(slices[0][:, :-1].any(axis=0))
    classes[[presence.label for presence in annotation.presences]] = True
    return ClassesBySlice(classes, slices, scan.spacing)
