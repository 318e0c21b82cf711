"""Moving voxels from one file's grid onto another's, through physical space."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from monai_semiweak.data.formats.folders import is_picture
from monai_semiweak.data.formats.guards import size_text
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # turns an LPS affine into RAS, and back
_TOLERANCE = 0.05  # voxels; headers round their numbers
_NEIGHBOURS = np.array(list(itertools.product((-1, 0, 1), repeat=3)))


def viewer_affine(scan: Scan) -> np.ndarray:
    """Where Slicer and ITK-SNAP show the scan: they lay a picture out along the LPS axes."""
    return LPS if _is_picture(scan) else scan.affine


def is_sheared(affine: np.ndarray) -> bool:
    """Whether the axes are not at right angles, as under a tilted gantry. The bound is ITK's."""
    axes = affine[:3, :3] / np.maximum(np.linalg.norm(affine[:3, :3], axis=0), 1e-12)
    return not np.allclose(axes @ axes.T, np.eye(3), rtol=0, atol=1e-4)


def with_spacing(scan: Scan, spacing: Sequence[float]) -> Scan:
    """A scan that has no geometry of its own, with these millimetres along i, j and perhaps k."""
    steps = np.array([*spacing, 1][:3], float)
    if len(spacing) not in (3, 2 + (scan.shape[2] > 1)) or not (np.isfinite(steps) & (steps > 0)).all():
        raise InputError(f"{scan.source} needs a positive spacing for each of its axes, not {list(spacing)}.")
    if _placed(scan) and not np.allclose(scan.spacing[: len(spacing)], spacing, rtol=1e-3):
        raise InputError(f"{_describe(scan)} has a spacing of its own, so leave out the spacing {list(spacing)}.")
    return scan if _placed(scan) else replace(scan, affine=np.diag([*steps, 1]) @ scan.affine)


def index_map(scan: Scan, like: Scan, *, cropped: bool = False, by_index: bool = False) -> np.ndarray:
    """The matrix from `scan`'s indices to `like`'s, if their geometry can be trusted.

    `cropped` says that the format always has geometry, even where it looks like a default.
    """
    if scan.shape == like.shape and _is_picture(scan) != _is_picture(like) and not (_placed(scan) or _placed(like)):
        return np.eye(4)
    matrix = np.linalg.solve(viewer_affine(like), viewer_affine(scan))
    if 1 == scan.shape[2] == like.shape[2] and np.abs(matrix[2, :2]).max() < 1e-4 and abs(matrix[2, 3]) < _TOLERANCE:
        matrix[:3, 2] = 0, 0, 1  # in one plane, thickness means nothing
    corners = _apply(matrix, _corners(scan.shape))
    if scan.shape == like.shape and np.abs(corners - _corners(scan.shape)).max() < _TOLERANCE:
        return np.eye(4)
    part_of_like = _on_lattice(matrix, scan.shape) and _inside(np.rint(corners), like.shape).all()
    if by_index and scan.shape == like.shape and not (part_of_like or cropped):
        return np.eye(4)
    like_placed = not _is_picture(like) if cropped else _placed(like)
    if (cropped or _placed(scan)) and (like_placed or part_of_like):
        return matrix
    bare = like if cropped or _placed(scan) else scan
    raise InputError(
        f"{_describe(scan)} is not on the grid of {_describe(like)}, and {_name(bare)} has no geometry to align by. "
        "Check that they belong together, and save both with the same size, spacing, origin and orientation."
    )


def align_channel(scan: Scan, like: Scan, *, by_index: bool) -> np.ndarray:
    """`scan`'s voxels on `like`'s grid, interpolated linearly. What it does not cover takes its lowest value."""
    matrix = index_map(scan, like, by_index=by_index)
    if scan.shape == like.shape and np.array_equal(matrix, np.eye(4)):
        return scan.voxels
    covered = _pull(np.ones(scan.shape, np.uint8), matrix, like.shape, 0).view(bool)
    if covered.mean() < 0.5:
        raise InputError(
            f"{_describe(scan)} covers {covered.mean():.0%} of {_describe(like)}; a channel must cover half or more. "
            "Check that they belong to one case, and register them."
        )
    if _on_lattice(matrix, scan.shape):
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
    matrix = index_map(labels, like, cropped=cropped, by_index=bool(by_index))
    if labels.shape == like.shape and np.array_equal(matrix, np.eye(4)):
        return source
    alike = labels.shape == like.shape and np.allclose(labels.spacing, like.spacing, rtol=1e-3)
    if (
        by_index is None
        and alike
        and not np.array_equal(matrix, index_map(labels, like, cropped=cropped, by_index=True))
    ):
        raise InputError(
            f"{_describe(labels)} has the size and spacing of {_describe(like)}, but lies elsewhere\n"
            "If it lost its position when it was saved, set alignment to index, which pairs the two voxel by voxel. "
            "If both positions are right, set alignment to position."
        )
    empty = unannotated if background is None else background
    aligned = _pull(source, matrix, like.shape, empty if cropped else unannotated)
    if not _on_lattice(matrix, labels.shape):
        _restore_marks(source, aligned, matrix, unannotated, empty)
    lost_all = (aligned == unannotated).all() and (source != unannotated).any()
    if lost_all or (_has_structure(source, empty, unannotated) and not _has_structure(aligned, empty, unannotated)):
        raise InputError(
            f"What is drawn in {_describe(labels)} lies outside {_describe(like)}. "
            "Check that they belong together, and export the labels again with that image as their reference."
        )
    return aligned


def _pull(source: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...], fill: float) -> np.ndarray:
    """Each voxel of the new grid takes the nearest one of `source`."""
    if not _on_lattice(matrix, source.shape):
        from scipy.ndimage import affine_transform

        return affine_transform(source, np.linalg.inv(matrix), 0, shape, order=0, mode="grid-constant", cval=fill)
    steps = np.rint(matrix).astype(int)
    turned = np.flip(source.transpose(np.abs(steps[:3, :3]).argmax(1)), tuple(np.flatnonzero(steps[:3, :3].sum(1) < 0)))
    start = _apply(steps, _corners(source.shape)).min(0)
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
        targets = np.rint(_apply(matrix, np.stack([i, j, np.full_like(i, k)], 1))).astype(int)
        inside = _inside(targets, aligned.shape)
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


def _on_lattice(matrix: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Whether the grids differ only in the order and direction of their axes, and by whole voxels."""
    steps = np.rint(matrix)
    turns = np.array_equal(steps[:3, :3] @ steps[:3, :3].T, np.eye(3))
    return turns and bool(np.abs(_apply(matrix - steps, _corners(shape))).max() < _TOLERANCE)


def _apply(matrix: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return indices @ matrix[:3, :3].T + matrix[:3, 3]


def _corners(shape: tuple[int, ...]) -> np.ndarray:
    return np.array(list(itertools.product(*((0, size - 1) for size in shape))))


def _inside(indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.logical_and.reduce((indices >= 0) & (indices < shape), axis=1)


def _is_picture(scan: Scan) -> bool:
    return scan.source is not None and is_picture(scan.source)


def _placed(scan: Scan) -> bool:
    """False for the affines that nibabel's and ITK's users write when they have none."""
    return not (_is_picture(scan) or np.allclose(scan.affine, np.eye(4)) or np.allclose(scan.affine, LPS))


def _name(scan: Scan) -> str:
    return scan.source.name if scan.source else "the image"


def _describe(scan: Scan) -> str:
    origin = ", ".join(f"{x + 0:.4g}" for x in scan.affine[:3, 3])
    spacing = " x ".join(f"{x:.3g}" for x in scan.spacing)
    return f"{scan.source or 'the image'} ({size_text(scan.shape)} voxels of {spacing} mm, origin {origin})"
