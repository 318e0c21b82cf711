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
    found = _crossing_sheets(crop) or _slabs(crop, spacing, painted.shape)
    return {axis: [index + spans[axis][0] - 1 for index in indices] for axis, indices in found.items()}


def _slabs(painted: np.ndarray, spacing: np.ndarray, shape: tuple[int, ...]) -> dict[int, list[int]]:
    """Runs of neighbouring slices along one axis that are too flat for anatomy, or one structure cut by gaps."""
    profiles = [np.count_nonzero(np.moveaxis(painted, axis, 0), (1, 2)) for axis in range(3)]
    all_runs = [[run for (run,) in ndimage.find_objects(ndimage.label(areas)[0])] for areas in profiles]
    # Anatomy tapers. A block of painted slices stops at full size, and along its own axis only.
    blunt = [
        all(2 * min(areas[run][0], areas[run][-1]) >= areas[run].max() for run in runs)
        for areas, runs in zip(profiles, all_runs)
    ]
    flatness = {}
    for axis, (areas, runs) in enumerate(zip(profiles, all_runs)):
        thickness = np.array([run.stop - run.start for run in runs])
        voxels = np.array([areas[run].sum() for run in runs])
        ratios = np.sqrt(voxels / thickness * spacing.prod() / spacing[axis]) / (thickness * spacing[axis])
        cut_off = blunt[axis] and not all(blunt)
        flat = ratios >= np.where(cut_off & (thickness > 1), FLATNESS / 2, FLATNESS)
        flat &= thickness <= shape[axis] / 2  # most of a thin volume is all that there is to label
        if 2 * voxels[flat].sum() > voxels.sum() or (thickness.max() <= 2 and _stacked(painted, axis, runs, spacing)):
            flatness[axis] = ratios.max()
    if not flatness:
        return {}
    axis = max(flatness, key=flatness.__getitem__)
    return {axis: occupied_slices(painted, axis)}


def _stacked(painted: np.ndarray, axis: int, runs: list[slice], spacing: np.ndarray) -> bool:
    """Whether the runs lie close above one another, as pieces of one structure do and separate lesions seldom do."""
    shadows = np.array([np.moveaxis(painted, axis, 0)[run].any(0) for run in runs])
    areas, shared = shadows.sum((1, 2)), np.count_nonzero(shadows.sum(0) > 1)
    if shared < 4 or 2 * shared < np.sort(areas)[-2]:
        return False
    gap = min(above.start - below.stop for below, above in zip(runs, runs[1:])) * spacing[axis]
    return gap <= 1.5 * np.sqrt(areas.max() * spacing.prod() / spacing[axis])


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
