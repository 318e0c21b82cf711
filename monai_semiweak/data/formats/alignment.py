"""Moving voxels from one file's grid onto another's."""

from __future__ import annotations

import itertools

import numpy as np

from monai_semiweak.data.formats.grids import corners, describe, index_map, mapped, on_lattice, within
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

_NEIGHBOURS = np.array(list(itertools.product((-1, 0, 1), repeat=3)))


def align_channel(scan: Scan, like: Scan, *, by_index: bool | None) -> np.ndarray:
    """`scan`'s voxels on `like`'s grid, interpolated linearly. What it does not cover takes its lowest value."""
    matrix = index_map(scan, like, by_index=by_index, may_move=True)
    if scan.shape == like.shape and np.array_equal(matrix, np.eye(4)):
        return scan.voxels
    covered = _pull(np.ones(scan.shape, np.uint8), matrix, like.shape, 0).view(bool)
    if covered.mean() < 0.5:
        raise InputError(
            f"{describe(scan)} covers {covered.mean():.0%} of {describe(like)}; a channel must cover half or more. "
            "Check that they belong to one case, and register them."
        )
    if on_lattice(matrix, scan.shape):
        return np.stack([_pull(channel, matrix, like.shape, channel.min()) for channel in scan.voxels])
    from scipy.ndimage import affine_transform

    inverse = np.linalg.inv(matrix)
    return np.stack(
        [
            np.where(
                covered, affine_transform(c, inverse, 0, like.shape, np.float32, 1, "nearest"), np.float32(c.min())
            )
            for c in scan.voxels
        ]
    )


def align_labels(
    labels: Scan, like: Scan, *, unannotated: int, background: int | None, cropped: bool, by_index: bool | None
) -> np.ndarray:
    """Class numbers on `like`'s grid. Beyond its extent a `cropped` map is background, any other unannotated."""
    source = labels.voxels[0]
    matrix = index_map(labels, like, cropped=cropped, by_index=by_index)
    if labels.shape == like.shape and np.array_equal(matrix, np.eye(4)):
        return source
    empty = unannotated if background is None else background
    aligned = _pull(source, matrix, like.shape, empty if cropped else unannotated)
    if not on_lattice(matrix, labels.shape):
        _restore_marks(source, aligned, matrix, unannotated, empty)
    lost_all = (aligned == unannotated).all() and (source != unannotated).any()
    if lost_all or (_has_structure(source, empty, unannotated) and not _has_structure(aligned, empty, unannotated)):
        raise InputError(
            f"What is drawn in {describe(labels)} lies outside {describe(like)}. "
            "Check that they belong together, and export the labels again with that image as their reference."
        )
    return aligned


def _pull(source: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...], fill: float) -> np.ndarray:
    """Each voxel of the new grid takes the nearest one of `source`."""
    if not on_lattice(matrix, source.shape):
        from scipy.ndimage import affine_transform

        return affine_transform(source, np.linalg.inv(matrix), 0, shape, order=0, mode="grid-constant", cval=fill)
    steps = np.rint(matrix).astype(int)
    turned = np.flip(source.transpose(np.abs(steps[:3, :3]).argmax(1)), tuple(np.flatnonzero(steps[:3, :3].sum(1) < 0)))
    start = mapped(steps, corners(source.shape)).min(0)
    low, high = np.clip(start, 0, shape), np.clip(start + turned.shape, 0, shape)
    result = np.full(shape, fill, source.dtype, order="F")
    if (low < high).all():
        result[tuple(map(slice, low, high))] = turned[tuple(map(slice, low - start, high - start))]
    return result


def _restore_marks(source: np.ndarray, aligned: np.ndarray, matrix: np.ndarray, unannotated: int, empty: int) -> None:
    """Put back what fell between the new voxels' centres, without growing the structures that did not."""
    restored = np.zeros_like(aligned)  # class number + 1, so that a structure outranks the background
    sparse = (source == unannotated).any()
    for k in range(source.shape[2]):
        plane = source[..., k]
        i, j = np.nonzero(plane != (unannotated if sparse else empty))
        targets = np.rint(mapped(matrix, np.stack([i, j, np.full_like(i, k)], 1))).astype(int)
        inside = within(targets, aligned.shape)
        targets, marks = targets[inside], plane[i, j][inside]
        found = aligned[tuple(targets.T)]
        covered = (found == empty) & (found != unannotated) & (marks != empty)
        near = np.clip(targets[covered, None] + _NEIGHBOURS, 0, np.array(aligned.shape) - 1)
        lost = found == unannotated
        lost[covered] = (aligned[tuple(near.T)] != marks[covered]).all(0)
        np.maximum.at(restored, tuple(targets[lost].T), marks[lost] + 1)
    aligned[restored > 0] = restored[restored > 0] - 1


def _has_structure(labels: np.ndarray, empty: int, unannotated: int) -> bool:
    return bool(((labels != empty) & (labels != unannotated)).any())
