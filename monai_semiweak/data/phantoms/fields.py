"""Smooth random fields and the shapes that phantoms are drawn with."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage


def smooth_noise(shape: Sequence[int], sigma: ArrayLike, rng: np.random.Generator) -> np.ndarray:
    """Noise of mean 0 and variance 1 whose features are about `sigma` voxels wide."""
    spectrum = np.fft.rfftn(rng.standard_normal(shape))
    field = np.fft.irfftn(ndimage.fourier_gaussian(spectrum, sigma, shape[-1]), shape, range(len(shape)))
    return (field - field.mean()) / (field.std() or 1)


def wavy_grid(shape: Sequence[int], amount: float, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """Coordinates from -1 to 1, (*shape, axes), bent at random so that no shape drawn on them is regular."""
    straight = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij")
    return np.stack([axis + amount * smooth_noise(shape, sigma, rng) for axis in straight], -1)


def ellipsoid(grid: np.ndarray, centre: ArrayLike, radii: ArrayLike) -> np.ndarray:
    """The distance from `centre`, scaled to be 1 on the ellipsoid's surface."""
    offsets = (grid - centre) / radii
    return np.sqrt(np.einsum("...i,...i", offsets, offsets))
