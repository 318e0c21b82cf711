"""A few numbers that say what kind of scan this is. They come from a sample, so a large scan costs no more.

Bundles store their statistics, so a change to them needs a new version of `TrainingScans`.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from monai_semiweak.data.drawing import View
from monai_semiweak.data.formats.folders import is_picture
from monai_semiweak.data.patches.preprocessing import in_hounsfield_units
from monai_semiweak.data.scan import Scan

SLICES, SIDE, CELLS, LAGS = 6, 40, 4, (1, 3, 9)
QUANTILES = np.array([0.005, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.995])
# A channel's features tell of contrast, texture, symmetry and depth, layout, its edges, and its share of the signal.
FEATURES = len(QUANTILES) - 2 + 1 + len(LAGS) + 3 + CELLS**2 + 1 + 1
AIR = -1000


@dataclass(frozen=True, eq=False)
class Traits:
    """
    Attributes:
        spacing, extent: of a voxel and of the scan, from the smallest to the largest, without a single slice's depth.
        in_pixels: whether those are pixels, since the file gives no spacing.
        hounsfield, air: whether the first channel has values that only CT has, and whether much of it is air.
        coloured: whether it has channels that differ.
        looks: (channels, features), in shares of the range of intensities, so that their scale does not matter.
    """

    spacing: np.ndarray
    extent: np.ndarray
    in_pixels: bool
    hounsfield: bool
    air: bool
    coloured: bool
    looks: np.ndarray

    @classmethod
    def of(cls, scan: Scan) -> Traits:
        view = View.of(scan)
        volumes = [view(channel) for channel in scan.voxels]
        depth, height, width = shape = volumes[0].shape
        counts = min(SLICES, depth), SIDE, SIDE
        slices, rows, columns = (((np.arange(n) + 0.5) * size / n).astype(int) for n, size in zip(counts, shape))

        def sample(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
            return np.array([volume[np.ix_(slices, rows, columns)] for volume in volumes], np.float32)

        raw = sample(rows, columns)
        ordered = np.sort(raw.reshape(len(raw), -1))
        quantiles = ordered[:, (QUANTILES * ordered.shape[1]).astype(int)]
        low, high = quantiles.T[[0, -1], :, None, None, None]

        def scaled(values: np.ndarray) -> np.ndarray:
            return (values.clip(low, high) - low) / np.where(high > low, high - low, 1)

        values, beside = scaled(raw), scaled(sample((rows + 1).clip(max=height - 1), (columns + 1).clip(max=width - 1)))
        steps = [values - beside, *(values[..., n:, n:] - values[..., :-n, :-n] for n in LAGS)]
        steps += [values - np.flip(values, axis) for axis in (1, 2, 3)]
        edges = np.concatenate([values[..., [0, -1], :], values[..., [0, -1]].swapaxes(-1, -2)], -1).mean((1, 2, 3))
        cells = values.mean(1).reshape(len(raw), CELLS, SIDE // CELLS, CELLS, -1).mean((2, 4)).reshape(len(raw), -1)
        levels = abs(ordered).mean(1, keepdims=True)
        contrast = scaled(quantiles[:, None, None, 1:-1])[:, 0, 0]
        texture = np.log(np.array([abs(step).mean((1, 2, 3)) for step in steps]).T + 1e-3) / 4
        layout, edges = cells - cells.mean(1, keepdims=True), np.log(edges[:, None] + 0.01) / 4
        looks = np.hstack([contrast, texture, layout, edges, levels / (levels.sum() or 1)])
        thick = np.array(scan.shape) > 1
        spacing, extent = np.sort(scan.spacing[thick]), np.sort((scan.spacing * scan.shape)[thick])
        in_pixels = bool((scan.spacing == 1).all() and scan.source and is_picture(scan.source))
        air = bool(np.mean(abs(raw[0] - AIR) < 50) > 0.05)
        return cls(spacing, extent, in_pixels, in_hounsfield_units(raw[0]), air, bool((raw != raw[0]).any()), looks)
