"""Weak annotation derived from 2D and 3D label maps (the thesis's appendix C.4).

Each function annotates the label values in `classes`. Voxels that touch at a corner are connected.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cache

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from monai_semiweak.annotations.region import Region

EXACT_MEDOID = 512  # voxels


def image_labels(labels: np.ndarray, classes: Iterable[int]) -> list[int]:
    """The classes that are present."""
    return [label for label in classes if (labels == label).any()]


def boxes(labels: np.ndarray, classes: Iterable[int]) -> list[tuple[int, Region]]:
    """The class and tight box of each connected component."""
    return [(label, box) for label, box, _ in _components(labels, classes)]


def points(
    labels: np.ndarray, classes: Iterable[int], spacing: Sequence[float] | np.ndarray | float = 1.0
) -> list[tuple[int, tuple[int, ...]]]:
    """The class and medoid of each connected component: its voxel with the least summed distance to the others."""
    found = []
    for label, box, inside in _components(labels, classes):
        voxels = np.argwhere(inside)
        found.append((label, tuple((voxels[_medoid(voxels * spacing)] + box.start).tolist())))
    return found


def scribbles(
    labels: np.ndarray, classes: Iterable[int], unannotated: int, *, margin: int = 5, axis: int = -1
) -> np.ndarray:
    """A label map of strokes one voxel wide, and `unannotated` elsewhere. List the background to scribble it too.

    A thin structure gets its centre line, and a thick one a loop about `margin` voxels inside its outline. A volume
    is scribbled on the slices across `axis` on which some component is largest.
    """
    classes = list(classes)
    strokes = np.full(labels.shape, unannotated, np.result_type(labels.dtype, np.min_scalar_type(unannotated)))
    if labels.ndim == 2:
        for label in image_labels(labels, classes):
            inside = np.pad(labels == label, 1)
            rim = inside & (ndimage.distance_transform_edt(inside) <= 2 * margin)
            strokes[_thin(rim)[1:-1, 1:-1]] = label
        return strokes
    planes, drawn = np.moveaxis(labels, axis, 0), np.moveaxis(strokes, axis, 0)
    largest = {box.start[0] + inside.sum(axis=(1, 2)).argmax() for _, box, inside in _components(planes, classes)}
    for position in largest:
        drawn[position] = scribbles(planes[position], classes, unannotated, margin=margin)
    return strokes


def _components(labels: np.ndarray, classes: Iterable[int]) -> Iterator[tuple[int, Region, np.ndarray]]:
    """Each component's class, its box, and its voxels within that box."""
    for label in image_labels(labels, classes):
        numbered, _ = ndimage.label(labels == label, np.ones((3,) * labels.ndim))
        for number, key in enumerate(ndimage.find_objects(numbered), 1):
            box = Region(tuple(part.start for part in key), tuple(part.stop for part in key))
            yield label, box, numbered[key] == number


def _medoid(positions: np.ndarray) -> int:
    """Exact up to `EXACT_MEDOID` positions; beyond, the best of a shortlist, measured against an even sample."""
    if len(positions) <= EXACT_MEDOID:
        return int(cdist(positions, positions).sum(axis=1).argmin())
    # Steps of the golden ratio cannot fall into step with the rows of the grid.
    sample = (np.arange(2 * EXACT_MEDOID) * 0.6180339887 % 1 * len(positions)).astype(int)
    each = EXACT_MEDOID // 4
    central = np.argpartition(cdist([positions.mean(axis=0)], positions)[0], each)[:each]
    shortlist = np.union1d(central, sample[:each])
    return int(shortlist[cdist(positions[shortlist], positions[sample]).sum(axis=1).argmin()])


def _thin(mask: np.ndarray) -> np.ndarray:
    """Guo and Hall's thinning (1989) of a 2D mask with an empty border. It keeps every component and every hole."""
    width = mask.shape[1]
    ring = np.array([-width, -width + 1, 1, width + 1, width, width - 1, -1, -width - 1])  # clockwise from above
    flat = mask.flatten()
    left, before = np.flatnonzero(flat), None
    while len(left) != before:
        before = len(left)
        for removable in _removable():
            gone = removable[np.packbits(flat[left[:, None] + ring].ravel(), bitorder="little")]
            flat[left[gone]] = False
            left = left[~gone]
    return flat.reshape(mask.shape)


@cache
def _removable() -> tuple[np.ndarray, ...]:
    """For each of the two alternating passes, whether a pixel goes, by the byte of its eight neighbours."""
    ring = np.unpackbits(np.arange(256, dtype=np.uint8)[None], axis=0, bitorder="little").astype(bool)
    sides, corners, next_sides = ring[::2], ring[1::2], np.roll(ring[::2], -1, axis=0)
    one_crossing = (~sides & (corners | next_sides)).sum(axis=0) == 1
    neighbours = np.minimum((sides | corners).sum(axis=0), (corners | next_sides).sum(axis=0))
    simple = one_crossing & (neighbours >= 2) & (neighbours <= 3)
    return tuple(simple & ~((a | b | ~d) & c) for a, b, c, d in (ring[:4], ring[4:]))
