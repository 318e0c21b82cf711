"""Carrying points, boxes and image-level labels into a view, as voxel lists."""

from collections.abc import Sequence
from functools import cache
from itertools import compress

import numpy as np

from monai_semiweak.annotations.annotation import Kind, Presence
from monai_semiweak.annotations.instances import KINDS, NO_LISTS, VoxelLists, counting
from monai_semiweak.annotations.region import Region


def place_all(
    presences: Sequence[Presence], image: int | np.ndarray, to_view: np.ndarray, shape: Sequence[int]
) -> VoxelLists:
    """The presences that have a bag wholly inside a view, all at once: an image may have hundreds of small ones.

    Each voxel is carried forward by `to_view`, a homogeneous matrix, so none that holds the class can be skipped.
    `image` is the view's place in the batch, or one for each presence.
    """
    labels = np.array([presence.label for presence in presences], np.int64)
    kinds = np.array([KINDS.index(presence.kind) for presence in presences], np.int64)
    images, fills = np.full_like(labels, image), cache(lambda region: _fills(region, to_view, shape))
    whole = kinds == KINDS.index(Kind.IMAGE)
    whole[whole] = [fills(presence.region) for presence in compress(presences, whole)]
    if whole.all():
        return VoxelLists(images, labels, kinds, 0 * labels, NO_LISTS.bag_sizes, NO_LISTS.voxels)
    owners, starts, sizes = _bags(presences, whole.tolist(), len(shape))
    linear, moved = to_view[:-1, :-1], to_view[:-1, :-1] @ starts + to_view[:-1, -1:]
    intact = _corners_inside(moved, sizes, linear, shape) & sizes.all(0)
    counts = np.bincount(owners[intact], minlength=len(presences))
    kept = (counts > 0) | whole
    moved, sizes = moved.compress(intact, 1), sizes.compress(intact, 1)
    voxels = _voxels(moved, sizes, linear, shape)
    return VoxelLists(images[kept], labels[kept], kinds[kept], counts[kept], sizes.prod(0), voxels)


def _fills(region: Region, to_view: np.ndarray, shape: Sequence[int]) -> bool:
    """Whether the view is the region, voxel for voxel, mirrored or not."""
    linear = to_view[:-1, :-1]
    if region.shape != tuple(shape) or not np.array_equal(np.abs(linear), np.eye(len(shape))):
        return False
    return np.array_equal(linear @ (np.add(region.start, region.stop) - 1) + 2 * to_view[:-1, -1] + 1, shape)


def _bags(presences: Sequence[Presence], whole: list[bool], dims: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each presence cut into planes across each tight axis, or uncut: their owners, first voxels and sizes."""
    cuts = [
        (owner, axis, *presence.region.start, *presence.region.stop)
        for owner, presence in enumerate(presences)
        if not whole[owner]
        for axis in presence.tight_axes or [-1]
    ]
    columns = np.array(cuts, np.int64).T
    owners, starts, sizes = columns[0], columns[2:-dims], columns[-dims:] - columns[2:-dims]
    across = columns[1] == np.arange(dims)[:, None]
    planes = np.where(across, sizes, 1).prod(0)
    starts = starts.repeat(planes, 1) + across.repeat(planes, 1) * counting(planes)
    return owners.repeat(planes), starts, np.where(across, 1, sizes).repeat(planes, 1)


def _corners_inside(moved: np.ndarray, sizes: np.ndarray, linear: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    low = high = moved
    # Added up in the order of `_voxels`, so that both round alike.
    for step, size in zip(linear.T, sizes):
        reach = step[:, None] * (size - 1)
        low, high = low + np.minimum(reach, 0), high + np.maximum(reach, 0)
    return ((np.rint(low) >= 0) & (np.rint(high) < np.array(shape)[:, None])).all(0)


def _voxels(moved: np.ndarray, sizes: np.ndarray, linear: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Where the voxels of blocks land, as flat indices, from where their first voxels do."""
    for step in linear.T:
        counts = sizes[0]
        moved, sizes = moved.repeat(counts, 1), sizes[1:].repeat(counts, 1)
        moved += step[:, None] * counting(counts)
    flat, *others = np.rint(moved, out=moved)
    for size, coordinate in zip(shape[1:], others):
        flat = flat * size + coordinate
    return flat.astype(np.int64)
