"""Where one file's grid lies on another's in physical space, and when their headers cannot tell."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from monai_semiweak.data.formats.files import ANALYZE, GIPL, NIFTI, ending
from monai_semiweak.data.formats.folders import is_picture
from monai_semiweak.data.formats.guards import size_text
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # turns an LPS affine into RAS, and back
_TOLERANCE = 0.05  # voxels; headers round their numbers


def own_affine(scan: Scan) -> np.ndarray:
    """The scan's affine. A picture has none: it lies upright along the LPS axes, and is counted in pixels."""
    return LPS if _is_picture(scan) else scan.affine


def viewer_affine(scan: Scan) -> np.ndarray:
    """Where Slicer and ITK-SNAP show the scan. A picture keeps its `own_affine`."""
    return LPS if _is_picture(scan) else itk_affine(scan)


def itk_affine(scan: Scan) -> np.ndarray:
    """Where ITK's programs place the scan's own file. They take a picture's dpi for its spacing, and ignore EXIF."""
    return _placements(scan)[0]


def is_sheared(affine: np.ndarray) -> bool:
    """Whether the axes are not at right angles, as under a tilted gantry. The bound is ITK's."""
    axes = affine[:3, :3] / np.maximum(np.linalg.norm(affine[:3, :3], axis=0), 1e-12)
    return not np.allclose(axes @ axes.T, np.eye(3), rtol=0, atol=1e-4)


def with_spacing(scan: Scan, spacing: Sequence[float]) -> Scan:
    """A scan that has no geometry of its own, with these millimetres along i, j and perhaps k."""
    steps = np.array([*spacing, 1][:3], float)
    if len(spacing) not in (3, 2 + (scan.shape[2] > 1)) or not (np.isfinite(steps) & (steps > 0)).all():
        raise InputError(f"{scan.source} needs a positive spacing for each of its axes, not {list(spacing)}.")
    own = _placed(scan) or (scan.spacing != 1).any()
    if own and not np.allclose(scan.spacing[: len(spacing)], spacing, rtol=1e-3):
        raise InputError(f"{describe(scan)} has a spacing of its own, so leave out the spacing {list(spacing)}.")
    return scan if own else replace(scan, affine=np.diag([*steps, 1]) @ scan.affine)


def index_map(
    scan: Scan, like: Scan, *, cropped: bool = False, by_index: bool | None = None, may_move: bool = False
) -> np.ndarray:
    """The matrix from `scan`'s indices to `like`'s, if their geometry can be trusted.

    Args:
        cropped: the format always has geometry, even where it looks like a default.
        by_index: the layout pairs files of equal shape voxel by voxel. False trusts their positions.
        may_move: another origin alone is no sign of a damaged header, as between two acquisitions.
    """
    same_shape = scan.shape == like.shape
    if same_shape and _is_picture(scan) and _is_picture(like):
        return np.eye(4)
    matrix = _fitting_map(scan, like)
    if matrix is not None and (cropped or _placed(scan) or (same_shape and (_is_turned(like) or _same(matrix)))):
        return matrix
    if same_shape and _paired_by_index(scan, like, bool(by_index) and not cropped):
        return np.eye(4)
    like_placed = not _is_picture(like) if cropped else _placed(like)
    if not ((cropped or _placed(scan)) and like_placed):
        bare = like if cropped or _placed(scan) else scan
        turned = " Its EXIF tag turns it, and a mask must fit it as viewers show it." * _is_turned(like)
        raise InputError(
            f"{describe(scan)} is not on the grid of {describe(like)}, and {_name(bare)} has no geometry to align "
            f"by.{turned} Check that they belong together, and save both with the same size, spacing, origin and "
            "orientation."
        )
    if same_shape and by_index is None and not cropped and _looks_lost(scan, like, may_move):
        raise InputError(
            f"{describe(scan)} has the size of {describe(like)}, but lies elsewhere\n"
            "If it lost its position when it was saved, set alignment to index, which pairs the two voxel by voxel. "
            "If both positions are right, set alignment to position. semiweak draft --update and semiweak evaluate "
            "take --alignment index or --alignment position."
        )
    return _map_between(scan, like, *_trusted_affines(scan, like))


def _fitting_map(scan: Scan, like: Scan) -> np.ndarray | None:
    """The map by which `scan`'s voxels are some of `like`'s, in whichever of their placements it was saved."""
    for n, own in enumerate((own_affine(scan), *scan.placements)):
        maps = [_map_between(scan, like, own, other) for other in _placements(like)]
        fitting = [m for m in maps if on_lattice(m, scan.shape) and _lies_in(m, scan.shape, like.shape)]
        fitting = list({np.rint(m).astype(int).tobytes(): np.rint(m) for m in fitting}.values())
        if scan.shape == like.shape and not _is_turned(like) and any(map(_same, fitting)):
            return np.eye(4)
        guessed = n > 0 or (scan.placements and scan.source and ending(scan.source) in ANALYZE)
        if fitting and not guessed and (len(fitting) == 1 or not _is_nifti(scan)):
            return fitting[0]
    return None


def _map_between(scan: Scan, like: Scan, own: np.ndarray, other: np.ndarray) -> np.ndarray:
    matrix = np.linalg.solve(other, own)
    if 1 == scan.shape[2] == like.shape[2] and np.abs(matrix[2, :2]).max() < 1e-4 and abs(matrix[2, 3]) < _TOLERANCE:
        matrix[:3, 2] = 0, 0, 1  # in one plane, thickness means nothing
    return matrix


def _paired_by_index(scan: Scan, like: Scan, by_index: bool) -> bool:
    """Whether grids of one shape are the same, though their headers do not say so."""
    if _is_picture(scan) != _is_picture(like):
        # A single slice has rows and columns, as a picture has.
        by_index = by_index or np.allclose(scan.affine, like.affine)  # as we write the labels of a stack of pictures
        return not _is_turned(like) and (by_index or scan.shape[2] == 1 or not (_placed(scan) or _placed(like)))
    has_no_axes = any(one.source and ending(one.source) in GIPL for one in (scan, like))
    return by_index or (has_no_axes and _same_spacing(scan, like) and _same_origin(scan, like))


def _looks_lost(scan: Scan, like: Scan, may_move: bool) -> bool:
    """Whether two grids of one shape differ as they do once a script has dropped a part of a header."""
    at_zero = [any(not affine[:3, 3].any() for affine in _placements(one)) for one in (scan, like)]
    if at_zero[0] != at_zero[1]:
        return True
    same_axes = np.allclose(scan.affine[:3, :3], like.affine[:3, :3], rtol=0, atol=1e-3 * like.spacing.min())
    return not may_move and _same_spacing(scan, like) and (same_axes or _same_origin(scan, like))


def _trusted_affines(scan: Scan, like: Scan) -> tuple[np.ndarray, np.ndarray]:
    """For grids that no placement makes fit. Files of other formats than NIfTI come from ITK's programs."""
    if not (_is_nifti(scan) and _is_nifti(like)):
        return itk_affine(scan), itk_affine(like)
    if bool(scan.placements) == bool(like.placements):
        return scan.affine, like.affine
    raise InputError(
        f"{describe(scan)} is not on the grid of {describe(like)}, and programs differ on where "
        f"{_name(scan if scan.placements else like)} lies: its qform and sform disagree, or it has neither. "
        "Set both to the right transform, or save the two files on one grid."
    )


def on_lattice(matrix: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Whether the grids differ only in the order and direction of their axes, and by whole voxels."""
    steps = np.rint(matrix)
    turns = np.array_equal(steps[:3, :3] @ steps[:3, :3].T, np.eye(3))
    return turns and bool(np.abs(mapped(matrix - steps, corners(shape))).max() < _TOLERANCE)


def mapped(matrix: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return indices @ matrix[:3, :3].T + matrix[:3, 3]


def corners(shape: tuple[int, ...]) -> np.ndarray:
    return np.array(list(itertools.product(*((0, size - 1) for size in shape))))


def within(indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return np.logical_and.reduce((indices >= 0) & (indices < shape), axis=1)


def _lies_in(matrix: np.ndarray, shape: tuple[int, ...], other: tuple[int, ...]) -> bool:
    return bool(within(np.rint(mapped(matrix, corners(shape))), other).all())


def _same(matrix: np.ndarray) -> bool:
    return np.array_equal(matrix, np.eye(4))


def _same_spacing(scan: Scan, like: Scan) -> bool:
    return np.allclose(scan.spacing, like.spacing, rtol=1e-3)


def _same_origin(scan: Scan, like: Scan) -> bool:
    return np.allclose(scan.affine[:3, 3], like.affine[:3, 3], rtol=0, atol=_TOLERANCE * like.spacing.min())


def _placements(scan: Scan) -> tuple[np.ndarray, ...]:
    return (*scan.placements, own_affine(scan))


def _is_turned(scan: Scan) -> bool:
    """Whether viewers show a picture otherwise than it is stored."""
    return _is_picture(scan) and not np.array_equal(np.sign(itk_affine(scan)), LPS)


def _is_nifti(scan: Scan) -> bool:
    return scan.source is None or ending(scan.source) in NIFTI


def _is_picture(scan: Scan) -> bool:
    return scan.source is not None and is_picture(scan.source)


def _placed(scan: Scan) -> bool:
    """False for the affines that nibabel's and ITK's users write when they have none."""
    return not (_is_picture(scan) or np.allclose(scan.affine, np.eye(4)) or np.allclose(scan.affine, LPS))


def _name(scan: Scan) -> str:
    return scan.source.name if scan.source else "the image"


def describe(scan: Scan) -> str:
    origin = ", ".join(f"{x + 0:.4g}" for x in scan.affine[:3, 3])
    spacing = " x ".join(f"{x:.3g}" for x in scan.spacing)
    return f"{scan.source or 'the image'} ({size_text(scan.shape)} voxels of {spacing} mm, origin {origin})"
