"""A binary mask that was saved as JPEG, which blurs its edges and rings around them."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from monai_semiweak.data.formats.dtypes import LUMA
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

_USUAL_LEVELS = np.array([0, 128, 255])
_DRIFT = 12  # grey levels by which compression moves an even area, at the poorest quality
_CONTRAST = 48  # with less, ringing is as strong as the mask
_EVEN = (5, 5, 1)  # pixels: the least patch that is an area, and no edge
_REACH = (9, 9, 1)  # pixels: a blurred edge has both levels within such a patch


def two_levels(scan: Scan) -> np.ndarray:
    """The samples as they were drawn: each pixel takes the nearer of the mask's two colours."""
    samples = scan.voxels
    # JPEG keeps brightness at full resolution, and hue at half.
    grey = np.tensordot(LUMA, samples, 1) if len(samples) == 3 else samples[0].astype(float)
    middle = (grey.min() + grey.max()) / 2
    # A thin structure reaches its level only along its middle.
    core = grey >= np.percentile(grey[grey >= middle], 75)
    dark, bright = _level(samples[:, grey <= middle]), _level(samples[:, _inside(grey >= middle, core)])
    if np.abs(bright - dark).max() < _CONTRAST:
        if np.ptp(grey):
            raise _refusal(scan, "values too close together")
        return np.broadcast_to(dark.astype(np.uint8)[:, None, None, None], samples.shape)
    low, high = (np.dot(LUMA, level) if len(level) == 3 else level[0] for level in (dark, bright))
    share = (grey - low) / (high - low)
    drawn = np.where(share > 0.5, *(level[:, None, None, None] for level in (bright, dark)))
    off = np.abs(samples - drawn).max(0)
    even = np.max([ndimage.morphological_gradient(sample, _EVEN) for sample in samples], 0) <= _DRIFT / 2
    at_edge = (ndimage.maximum_filter(share, _REACH) > 0.75) & (ndimage.minimum_filter(share, _REACH) < 0.25)
    third = (even & (ndimage.minimum_filter(off, _EVEN) > _DRIFT)) | (~at_edge & (np.abs(share - 0.5) < 0.15))
    if third.any():
        raise _refusal(scan, "more than two values")
    return drawn.astype(np.uint8)


def _inside(area: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    inner = ndimage.minimum_filter(area, _EVEN)
    return inner if 4 * np.count_nonzero(inner) > np.count_nonzero(area) else otherwise


def _level(samples: np.ndarray) -> np.ndarray:
    level = np.median(samples, axis=1).round()
    usual = _USUAL_LEVELS[np.abs(level[:, None] - _USUAL_LEVELS).argmin(1)]
    # Ringing is cut off at black and white, so a thin structure comes out dimmer.
    return np.where(np.abs(usual - level) <= np.where(usual == 128, _DRIFT / 2, 3 * _DRIFT), usual, level)


def _refusal(scan: Scan, cause: str) -> InputError:
    return InputError(
        f"{scan.source} is a mask with {cause}, saved with JPEG's or another lossy compression, which mixes them. "
        "Only black and one bright colour can be told apart there. Export it again from its source, as PNG."
    )
