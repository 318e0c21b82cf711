"""From probabilities, (C, *spatial), to the likeliest class, on their own grid or a resized one."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

# Work is done on so many voxels at once, which stay in the processor's cache.
BLOCK, SLAB, POINTS = 2**17, 2**21, 2**13


def likeliest(probabilities: Tensor) -> np.ndarray:
    """The arg max over the first axis, in the smallest type that also holds the number of classes.

    It counts the classes before the largest, since comparisons run on many values at once and `argmax` does not.
    """
    flat = _flat(probabilities)
    labels = np.zeros(flat.shape[1], np.min_scalar_type(len(flat)))
    for start in range(0, len(labels), BLOCK):
        block = flat[:, start : start + BLOCK]
        largest, behind = block.max(0), np.ones(block.shape[1], bool)
        for one in block[:-1]:
            behind &= one < largest
            labels[start : start + BLOCK] += behind.view(np.uint8)
    return labels.reshape(probabilities.shape[1:])


def resized_labels(probabilities: Tensor, size: Sequence[int]) -> np.ndarray:
    """The arg max of the probabilities after linear interpolation to `size`, for three axes.

    Between voxels that have one likeliest class, that class is the likeliest too. So only borders are interpolated.
    """
    cells, shape, border = likeliest(probabilities), probabilities.shape[1:], len(probabilities)
    axes = {axis: neighbours(old, new) for axis, (old, new) in enumerate(zip(shape, size)) if old != new}
    if not axes:
        return cells
    for axis in axes:
        along = np.moveaxis(cells, axis, 0)
        np.putmask(along[:-1], along[:-1] != along[1:], border)

    flat, labels = _flat(probabilities), np.empty(size, cells.dtype)
    slices = axes[0][0] if 0 in axes else np.arange(size[0])
    step = max(SLAB // labels[0].size, 1)
    for start in range(0, len(labels), step):
        slab = cells[slices[start : start + step]]
        for axis in sorted(axes.keys() - {0}, reverse=True):
            slab = slab.take(axes[axis][0], axis)
        found = np.flatnonzero(slab == border)
        for first in range(0, len(found), POINTS):
            points = found[first : first + POINTS]
            position = np.unravel_index(points + start * labels[0].size, size)
            slab.flat[points] = _interpolated(flat, shape, axes, position).argmax(0)
        labels[start : start + step] = slab
    return labels


def neighbours(old: int, new: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each voxel of a resized axis: the old ones below and above it, and the share of the one above."""
    positions = ((np.arange(new) + 0.5) * old / new - 0.5).clip(0, old - 1)
    return positions.astype(np.intp), np.ceil(positions).astype(np.intp), (positions % 1).astype(np.float32)


def _interpolated(flat: np.ndarray, shape: Sequence[int], axes: dict, position: Sequence[np.ndarray]) -> np.ndarray:
    """(C, points), at these positions on the new grid."""
    corners = np.zeros(len(position[0]), np.intp)
    for axis, at in enumerate(position):
        corners = corners[..., None, :] * shape[axis] + ([axes[axis][0][at], axes[axis][1][at]] if axis in axes else at)
    values = flat.take(corners.squeeze(tuple({0, 1, 2} - axes.keys())), 1).astype(np.float32)
    for axis, (_, _, share) in axes.items():
        values = values[:, 0] + (values[:, 1] - values[:, 0]) * share[position[axis]]
    return values


def _flat(probabilities: Tensor) -> np.ndarray:
    values = probabilities.float() if probabilities.is_floating_point() else probabilities
    return values.numpy(force=True).reshape(len(values), -1)
