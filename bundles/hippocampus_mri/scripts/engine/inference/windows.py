"""Overlapping windows, blended as MONAI's `sliding_window_inference` does with a Gaussian.

MONAI takes longer to import than most scans take to predict. Here the weights add up to one beforehand, which also
spares a division of every probability, and a scan that fits into one window is not copied at all.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional as F

Predict = Callable[[Tensor], Tensor]

SIGMA = 0.25  # of the window's size


def batch_voxels(device: torch.device) -> int:
    return 2**22 if device.type == "cuda" else 2**18


def blend(images: Tensor, predict: Predict, window: Sequence[int], overlap: float) -> Tensor:
    """(B, channels, *spatial) to (B, C, *spatial). An image smaller than the window is padded on both sides."""
    shape = images.shape[2:]
    missing = [max(wanted - size, 0) for size, wanted in zip(shape, window)]
    if any(missing):
        images = F.pad(images, [side for gap in missing[::-1] for side in (gap // 2, gap - gap // 2)])
    batch_size = max(batch_voxels(images.device) // math.prod(window), 1)
    tiles = list(itertools.product(*(_along(size, own, overlap) for size, own in zip(images.shape[2:], window))))
    places = [(number, tile) for number in range(len(images)) for tile in tiles]
    total = None
    for first in range(0, len(places), batch_size):
        batch = places[first : first + batch_size]
        boxes: list[tuple] = [(number, slice(None), *(span for span, _ in tile)) for number, tile in batch]
        predicted = predict(torch.stack([images[box] for box in boxes]))
        if len(tiles) == 1 and len(batch) == len(places):
            total = predicted
            break
        if total is None:
            total = predicted.new_zeros(len(images), predicted.shape[1], *images.shape[2:])
        for box, (_, tile), one in zip(boxes, batch, predicted):
            weights = reduce(lambda outer, inner: outer[..., None] * inner, (own for _, own in tile))
            total[box].addcmul_(one, weights.to(one.device))
    assert total is not None
    return total[:, :, *(slice(gap // 2, gap // 2 + size) for gap, size in zip(missing, shape))]


def spans(size: int, length: int, shared: int) -> list[slice]:
    """Stretches of one length that cover an axis, and share at least so many voxels with the next."""
    starts = *range(0, size - length, max(length - shared, 1)), size - length
    return [slice(start, start + length) for start in starts]


def _along(size: int, window: int, overlap: float) -> list[tuple[slice, Tensor]]:
    """Each window's span on one axis, and its share of the voxels there."""
    places = spans(size, window, math.ceil(window * overlap))
    bell = torch.exp(-(((torch.arange(window) - (window - 1) / 2) / (SIGMA * window)) ** 2) / 2)
    total = torch.zeros(size)
    for span in places:
        total[span] += bell
    return [(span, bell / total[span]) for span in places]
