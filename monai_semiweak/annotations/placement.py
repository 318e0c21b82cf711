"""Carrying points, boxes and image-level labels into a view, as voxel lists."""

from collections.abc import Iterator, Sequence

import numpy as np

from monai_semiweak.annotations.annotation import Kind, Presence
from monai_semiweak.annotations.instances import NO_VOXELS, Instance
from monai_semiweak.annotations.region import Region


def place_all(
    presences: Sequence[Presence], image: int, to_view: np.ndarray, shape: Sequence[int]
) -> Iterator[Instance]:
    """Each presence as an instance of a view, if any of its bags is wholly inside.

    Each voxel is carried forward by `to_view`, a homogeneous matrix, so none that holds the class can be skipped.
    """
    labelled = {presence.region for presence in presences if presence.kind is Kind.IMAGE}
    filling = [region for region in labelled if _fills(region, to_view, shape)]
    whole = [presence.kind is Kind.IMAGE and presence.region in filling for presence in presences]
    listed = _voxel_lists([presence for presence, fills in zip(presences, whole) if not fills], to_view, shape)
    for presence, fills in zip(presences, whole):
        voxels, bags = (NO_VOXELS, NO_VOXELS) if fills else next(listed)
        if fills or len(voxels):
            yield Instance(image, presence.label, presence.kind, voxels, bags)


def _fills(region: Region, to_view: np.ndarray, shape: Sequence[int]) -> bool:
    """Whether the view is the region, voxel for voxel, mirrored or not."""
    linear = to_view[:-1, :-1]
    if region.shape != tuple(shape) or not np.array_equal(np.abs(linear), np.eye(len(shape))):
        return False
    return np.array_equal(linear @ (np.add(region.start, region.stop) - 1) + 2 * to_view[:-1, -1] + 1, shape)


def _voxel_lists(
    presences: Sequence[Presence], to_view: np.ndarray, shape: Sequence[int]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each presence's voxels and their bags, found for all at once: an image may have hundreds of small ones."""
    # A block is a presence cut into planes across one tight axis, or uncut.
    rows = [
        (n, axis, *p.region.start, *p.region.stop) for n, p in enumerate(presences) for axis in p.tight_axes or [-1]
    ]
    (owners, across), starts, stops = np.split(np.array(rows).T, [2, 2 + len(shape)])
    sizes, block = stops - starts, np.arange(len(rows))
    planes = np.where(across < 0, 1, sizes[across, block])
    plane, moved = planes.cumsum() - planes, to_view[:-1, :-1] @ starts + to_view[:-1, -1:]
    for axis in range(len(shape)):
        counts = sizes[axis, block]
        steps = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
        plane = plane.repeat(counts) + steps * (across[block] == axis).repeat(counts)
        block, moved = block.repeat(counts), moved.repeat(counts, 1) + to_view[:-1, axis, None] * steps
    landed = np.rint(moved).astype(np.int64)
    outside = ((landed < 0) | (landed >= np.array(shape)[:, None])).any(0)
    intact = np.bincount(plane[outside], minlength=planes.sum()) == 0
    kept = intact[plane]
    voxels, bags = np.ravel_multi_index(tuple(landed), shape, mode="clip")[kept], intact.cumsum()[plane[kept]]
    edges = np.searchsorted(owners[block[kept]], np.arange(len(presences) + 1)).tolist()
    for start, stop in zip(edges, edges[1:]):
        yield voxels[start:stop], bags[start:stop] - bags[start : start + 1]
