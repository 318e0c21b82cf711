"""Photometric augmentation of a batch, (B, channels, *spatial), of images normalised to about unit variance."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from monai_semiweak.uploading import upload

NOISE_STARTS = 2**20


@dataclass(frozen=True)
class Jitter:
    """How far each change may go; 0 turns it off. Each image and channel draws its own amount.

    Attributes:
        brightness: intensities are multiplied by a factor within 1 ± this.
        contrast: distances from the mean are multiplied by a factor within 1 ± this.
        shift: an offset within ± this.
        gamma: the logarithm of the exponent is within ± this.
        sharpness: differences from a blurred copy are multiplied by a factor within 1 ± this.
        shading: the amplitude of a smooth field that is added.
        noise: the largest standard deviation of Gaussian noise.
    """

    brightness: float = 0.0
    contrast: float = 0.0
    shift: float = 0.0
    gamma: float = 0.0
    sharpness: float = 0.0
    shading: float = 0.0
    noise: float = 0.0


def jitter(images: Tensor, limits: Jitter, rng: np.random.Generator) -> Tensor:
    spatial = tuple(range(2, images.ndim))

    def draw(limit: float, size: int = 1) -> Tensor:
        values = rng.uniform(-limit, limit, (*images.shape[:2], *(size,) * len(spatial)))
        return upload(torch.as_tensor(values, dtype=images.dtype), images.device)

    if limits.gamma:
        low = images.amin(spatial, keepdim=True)
        span = (images.amax(spatial, keepdim=True) - low).clamp(min=1e-6)
        # A power by way of base two, which a CPU computes several times faster than `pow`.
        curved = (images - low).div_(span).log2_().mul_(draw(limits.gamma).exp()).exp2_().mul_(span)
        images = curved.add_(images.mean(spatial, keepdim=True) - curved.mean(spatial, keepdim=True))
    if limits.sharpness:
        images = torch.lerp(_blur(images), images, 1 + draw(limits.sharpness))
    if limits.contrast:
        images = torch.lerp(images.mean(spatial, keepdim=True), images, 1 + draw(limits.contrast))
    if limits.brightness:
        images = images * (1 + draw(limits.brightness))
    if limits.shift:
        images = images + draw(limits.shift)
    if limits.shading:
        mode = "bilinear" if len(spatial) == 2 else "trilinear"
        images = images + F.interpolate(draw(limits.shading, 3), images.shape[2:], mode=mode, align_corners=True)
    if limits.noise:
        start = int(rng.integers(NOISE_STARTS))
        noise = _noise(1 << images.numel().bit_length(), images.device)[start : start + images.numel()]
        images = torch.addcmul(images, noise.view(images.shape).to(images.dtype), draw(limits.noise))
    return images


@lru_cache(maxsize=2)
def _noise(size: int, device: torch.device) -> Tensor:
    """Drawing Gaussian noise takes as long as all other changes together, so a batch takes a stretch of this."""
    return torch.randn(size + NOISE_STARTS, generator=torch.Generator().manual_seed(0)).to(device)


def _blur(images: Tensor) -> Tensor:
    """A binomial filter of three taps along each axis, repeating the border."""
    for axis in range(2, images.ndim):
        size = images.shape[axis]
        padded = torch.cat([images.narrow(axis, 0, 1), images, images.narrow(axis, size - 1, 1)], axis)
        images = (padded.narrow(axis, 0, size) + padded.narrow(axis, 2, size)) / 4 + images / 2
    return images
