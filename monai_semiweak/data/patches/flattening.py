from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from monai_semiweak.annotations import Annotation
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError
from monai_semiweak.transforms.flatten import find_shifts, flatten_annotation, shift_columns, unshift_columns


@dataclass(frozen=True, eq=False)
class Flattening:
    """How far each column of one OCT scan moves along the file's `axis`. `shape` is the deeper scan's."""

    shifts: np.ndarray
    axis: int
    shape: tuple[int, ...]

    @classmethod
    def of(cls, scan: Scan, axis: int) -> Flattening:
        try:
            shifts = find_shifts(scan.voxels[0], axis)
        except InputError as error:
            raise InputError(f"{scan.source or 'the scan'} cannot be flattened: {error}") from error
        return cls(shifts, axis, tuple(size + int(shifts.max()) * (n == axis) for n, size in enumerate(scan.shape)))

    def image(self, channel: np.ndarray) -> np.ndarray:
        return shift_columns(channel, self.shifts, self.axis, channel.min())

    def annotation(self, annotation: Annotation) -> Annotation:
        return flatten_annotation(annotation, self.shifts, self.axis)

    def undo(self, array: np.ndarray) -> np.ndarray:
        return unshift_columns(array, self.shifts, self.axis)
