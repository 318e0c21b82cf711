"""Telling a few painted slices from a densely labelled volume."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

# A slab this many times wider than it is thick was painted, or might have been. A ball gives 0.9 and a cube 1.
FLATNESS = 3.0


def occupied_slices(painted: np.ndarray, axis: int) -> list[int]:
    return np.flatnonzero(painted.any(tuple({0, 1, 2} - {axis}))).tolist()


def painted_slices(painted: np.ndarray, spacing: np.ndarray) -> dict[int, list[int]]:
    """By axis, the slices that the true voxels seem to have been painted on. Empty if they look solid."""
    if min(painted.shape) == 1 or not painted.any():
        return {}
    spans = [occupied_slices(painted, axis) for axis in range(3)]
    crop = np.pad(painted[tuple(slice(span[0], span[-1] + 1) for span in spans)], 1)
    found = _slabs(crop, spacing, painted.shape) or _crossing_sheets(crop)
    return {axis: [index + spans[axis][0] - 1 for index in indices] for axis, indices in found.items()}


def _slabs(painted: np.ndarray, spacing: np.ndarray, shape: tuple[int, ...]) -> dict[int, list[int]]:
    """Runs of neighbouring slices along one axis that are too flat for anatomy, or one structure cut by gaps."""
    flatness = {}
    for axis in range(3):
        stack = np.moveaxis(painted, axis, 0)
        areas = np.count_nonzero(stack, (1, 2))
        runs = [run for (run,) in ndimage.find_objects(ndimage.label(areas)[0])]
        thickness = np.array([run.stop - run.start for run in runs])
        voxels = np.array([areas[run].sum() for run in runs])
        widths = np.sqrt(voxels / thickness * spacing.prod() / spacing[axis])
        ratios = widths / (thickness * spacing[axis])
        # Several slices in a row that fill most of a thin volume are all there is to label.
        flat = (ratios >= FLATNESS) & (thickness <= max(1, shape[axis] / 2))
        gapped = len(runs) > 1 and thickness.max() == 1 and stack.sum(0).max() > 1 and voxels.max() >= 9
        if gapped or 2 * voxels[flat].sum() > voxels.sum():
            flatness[axis] = ratios.max()
    if not flatness:
        return {}
    axis = max(flatness, key=flatness.__getitem__)
    found = occupied_slices(painted, axis)
    crossing = _crossing_sheets(painted)
    return crossing or {axis: found}


def _crossing_sheets(painted: np.ndarray) -> dict[int, list[int]]:
    """Single slices along two or three axes that between them hold nearly all the paint."""
    inner = painted[1:-1, 1:-1, 1:-1]
    neighbours = [[_shifted(painted, axis, step) for step in (-1, 1)] for axis in range(3)]
    lone = [~(before | after) for before, after in neighbours]
    # A solid structure has next to no voxels that are one slice thick.
    if 2 * np.count_nonzero(inner & (lone[0] | lone[1] | lone[2])) < np.count_nonzero(inner):
        return {}
    flanked = [before & after for before, after in neighbours]
    found, left = {}, inner.copy()
    for axis in range(3):
        sheet = inner & lone[axis] & flanked[axis - 1] & flanked[axis - 2]
        indices = np.flatnonzero(np.count_nonzero(np.moveaxis(sheet, axis, 0), (1, 2)) >= 4)
        if len(indices):
            found[axis] = (indices + 1).tolist()
            np.moveaxis(left, axis, 0)[indices] = False
    return found if len(found) > 1 and 10 * left.sum() < inner.sum() else {}


def _shifted(padded: np.ndarray, axis: int, step: int) -> np.ndarray:
    return padded[
        tuple(slice(1 + step * (a == axis), size - 1 + step * (a == axis)) for a, size in enumerate(padded.shape))
    ]
