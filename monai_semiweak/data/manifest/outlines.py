"""Partial annotation that its shape alone cannot tell from anatomy, but the image can."""

from __future__ import annotations

import math

import numpy as np
from scipy import ndimage

from monai_semiweak.data.manifest.painted import occupied_slices
from monai_semiweak.data.scan import Scan

# A stroke is this many times as long as it is wide, and its sides are less of an edge than what is around them.
ELONGATION, NO_EDGE = 6.0, 0.85
# In pixels. On one or two slices, a wider line may be a faint wall of the heart.
PEN_WIDTH = 2.0
# Two slices past a block's end, this much of its outline's edges is still there.
CONTINUES = 0.5
MAX_SLICES, MARGIN = 5, 8


def only_strokes(painted: np.ndarray, scan: Scan) -> bool:
    """Whether the paint is all thin lines that follow no edge. Vessels and layers are as thin, but they show."""
    spans = [occupied_slices(painted, axis) for axis in range(3)]
    drawn_across = {2, min(range(3), key=lambda axis: len(spans[axis]))} if spans[0] else set()
    return any(
        _strokes_on(spans[axis], np.moveaxis(painted, axis, 0), np.moveaxis(scan.voxels, axis + 1, 0))
        for axis in drawn_across
    )


def _strokes_on(span: list[int], masks: np.ndarray, images: np.ndarray) -> bool:
    outline, around = [], []
    for index in span[:: math.ceil(len(span) / MAX_SLICES)]:
        box = _around(masks[index])
        mask = masks[index][box]
        width = 2 * ndimage.distance_transform_edt(np.pad(mask, 1)).max() - 1
        length = np.count_nonzero(mask) / width / ndimage.label(mask, np.ones((3, 3)))[1]
        if length < ELONGATION * width or (width > PEN_WIDTH and len(span) < 3):
            return False
        strength = np.linalg.norm(_gradients(images[index][:, *box]), axis=1)
        distance = ndimage.distance_transform_edt(~mask)
        outline.append(strength[:, distance == 1])
        around.append(strength[:, (distance > 2) & (distance <= MARGIN)])
    on, off = np.concatenate(outline, 1), np.concatenate(around, 1)
    return on.shape[1] >= 30 and off.size > 0 and bool((on.mean(1) <= NO_EDGE * off.mean(1)).all())


def cut_off_block(painted: np.ndarray, scan: Scan) -> dict[int, list[int]]:
    """Neighbouring slices that stop at full size on both sides, while the image shows the structure going on.

    One such end is no sign, nor is a long tube: hearts, cords and vessels are cut off by convention.
    """
    for axis in range(3):
        span = occupied_slices(painted, axis)
        if len(span) < 2 or span[-1] - span[0] >= len(span) or span[0] < 2 or span[-1] + 2 >= painted.shape[axis]:
            continue
        masks, images = np.moveaxis(painted, axis, 0), np.moveaxis(scan.voxels, axis + 1, 0)
        areas = np.count_nonzero(masks[span[0] : span[-1] + 1], (1, 2))
        width = np.sqrt(areas.max() * scan.spacing.prod() / scan.spacing[axis])
        if min(areas[0], areas[-1]) < max(areas.max() / 2, 30) or len(span) * scan.spacing[axis] > 2 * width:
            continue
        ends = (span[0], span[0] - 2), (span[-1], span[-1] + 2)
        if all(_persistence(masks[end], images[end], images[past]) >= CONTINUES for end, past in ends):
            return {axis: span}
    return {}


def _persistence(mask: np.ndarray, image: np.ndarray, other: np.ndarray) -> float:
    """The share of the edges along the mask's outline that the other slice has too."""
    box = _around(mask)
    outline = mask[box] ^ ndimage.binary_erosion(mask[box])
    own, others = (_gradients(one[:, *box])[..., outline] for one in (image, other))
    return float((own * others).sum() / ((own * own).sum() or 1))


def _gradients(image: np.ndarray) -> np.ndarray:
    """(channels, 2, *shape), smoothed so that noise is no edge."""
    orders = (0, 1, 0), (0, 0, 1)
    return np.stack([ndimage.gaussian_filter(image.astype(np.float32), (0, 1, 1), order) for order in orders], 1)


def _around(mask: np.ndarray) -> tuple[slice, ...]:
    (box,) = ndimage.find_objects(mask.astype(np.uint8))
    return tuple(slice(max(part.start - MARGIN, 0), part.stop + MARGIN) for part in box)
