"""Polygons and run lengths as pixels, through pycocotools. Positions count from the corner of the first pixel."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from pycocotools import mask as coco

from monai_semiweak.data.formats.guards import MAX_VOXELS
from monai_semiweak.errors import InputError

_FAR = 10  # image sizes; the library's memory grows with a polygon's length


def fill_polygon(corners: np.ndarray, shape: Sequence[int]) -> tuple[tuple[slice, ...], np.ndarray]:
    """The part of an image of `shape` (i, j) that (n, 2) corners span, and the pixels in it that they enclose."""
    if not (np.abs(corners) <= _FAR * max(shape)).all():
        raise InputError("an outline lies far outside the image. Check that they belong together.")
    start, stop = (np.clip(end, 0, shape).astype(int) for end in (np.floor(corners.min(0)), np.ceil(corners.max(0))))
    key, (width, height) = tuple(map(slice, start, stop)), (stop - start).tolist()
    if len(corners) < 3 or not width * height:
        return key, np.zeros((width, height), bool)
    return key, _decoded(coco.frPyObjects([(corners - start).ravel().tolist()], height, width)[0])


def fill_runs(counts: str | Sequence[int], width: int, height: int) -> np.ndarray:
    """COCO's run lengths, compressed or plain, as (i, j)."""
    if width * height > MAX_VOXELS:
        raise InputError(f"its run lengths claim {width} x {height} pixels, more than the limit of {MAX_VOXELS:,}")
    runs: Any = {"counts": counts, "size": [height, width]}
    with suppress(ValueError, OverflowError):
        runs = runs if isinstance(counts, str) else coco.frPyObjects(runs, height, width)
        pixels = _decoded(runs)
        if pixels.sum() == coco.area(runs):  # runs that stop short leave the other pixels undefined
            return pixels
    raise InputError(f"its run lengths do not fit {width} x {height} pixels. Export it again.")


def runs_of(pixels: np.ndarray) -> str:
    return coco.encode(np.asfortranarray(pixels.T, np.uint8))["counts"].decode()


def _decoded(runs: Any) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # the library's, under NumPy 2
        return coco.decode(runs).T.astype(bool)
