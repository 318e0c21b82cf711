"""A slice of any scan, as the colour picture that a pretrained model expects."""

import numpy as np
import torch
from torch import Tensor

from monai_semiweak.annotations import Region
from monai_semiweak.data.patches.preprocessing import in_hounsfield_units, thin_out
from monai_semiweak.data.scan import Scan

SOFT_TISSUE = (-160.0, 240.0)
# Around boxes, the model sees this many times the longest side, and at least so many pixels.
CONTEXT, LEAST_VIEW = 4, 128


def plane_of(scan: Scan, axis: int, index: int) -> np.ndarray:
    """(channels, height, width), in the order of the scan's other two axes."""
    return np.moveaxis(scan.voxels, axis + 1, 0)[index]


def on_soft_tissue(plane: np.ndarray, pixels: list[tuple[int, ...]]) -> bool:
    """Whether the slice is CT, and most of these pixels show best in the window for soft tissue."""
    values = plane[0][tuple(np.transpose(pixels))]
    within = (SOFT_TISSUE[0] < values) & (values < SOFT_TISSUE[1])
    return len(plane) == 1 and in_hounsfield_units(thin_out(plane)) and bool(within.mean() >= 0.5)


def picture(plane: np.ndarray, *, colours: bool = False, soft_tissue: bool = False) -> Tensor:
    """(3, height, width) from 0 to 1. Of more channels, the first three are seen. Colours keep their balance."""
    channels = plane[np.arange(3) % len(plane)].astype(np.float32)
    limits = [np.percentile(thin_out(channels if colours else one), [0.5, 99.5]) for one in channels]
    low, high = np.array([SOFT_TISSUE] * 3 if soft_tissue else limits, np.float32).T[..., None, None]
    return torch.from_numpy(((channels - low) / np.where(high > low, high - low, 1)).clip(0, 1))


def view_around(boxes: list[Region], shape: tuple[int, ...]) -> Region:
    """The part of a slice to encode, so that small boxes on a large slice are not lost in a few pixels."""
    start, stop = np.min([box.start for box in boxes], 0), np.max([box.stop for box in boxes], 0)
    longest = max(max(box.shape) for box in boxes)
    size = np.minimum(max((stop - start).max() + (CONTEXT - 1) * longest, LEAST_VIEW), shape)
    first = ((start + stop - size) // 2).clip(0, shape - size)
    return Region(tuple(first.tolist()), tuple((first + size).tolist()))
