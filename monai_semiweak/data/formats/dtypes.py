"""Small types for voxels."""

from __future__ import annotations

import numpy as np

LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # the shares of red, green and blue in a grey level


def integer_type(low: float, high: float) -> np.dtype:
    """The smallest type for this range, among those that medical formats and viewers share."""
    fitting = (
        t for t in (np.uint8, np.int16, np.uint16, np.int32) if np.iinfo(t).min <= low <= high <= np.iinfo(t).max
    )
    return np.dtype(next(fitting, np.int64))


def compact(voxels: np.ndarray) -> np.ndarray:
    """The same values in native byte order: floats as float32, wide integers in the type that their range needs."""
    if voxels.dtype.kind == "f":
        with np.errstate(over="ignore"):  # what overflows is refused later, as infinite
            return voxels.astype(np.float32, copy=False)
    if voxels.dtype.kind == "b" or voxels.itemsize > 2:
        return voxels.astype(integer_type(int(voxels.min()), int(voxels.max())), copy=False)
    return voxels.astype(voxels.dtype.newbyteorder("="), copy=False)


def rescaled(voxels: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Unlike the libraries' scaling, this never goes through float64, and a CT with an intercept stays integer."""
    if (slope, intercept) == (1, 0):
        return voxels
    if voxels.dtype.kind in "iu" and slope == 1 and intercept.is_integer():
        dtype = integer_type(int(voxels.min()) + intercept, int(voxels.max()) + intercept)
        return voxels.astype(dtype) + np.array(int(intercept)).astype(dtype)  # wraps to the right sum
    return voxels.astype(np.float32) * np.float32(slope) + np.float32(intercept)
