"""What is measured and drawn of one scan's labels."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.drawing import Overlay, View
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine.inference.components import components
from monai_semiweak.engine.inference.review.traits import Traits

Unit = Literal["ml", "mm2", "pixels"]


@dataclass(frozen=True)
class Case:
    """
    Attributes:
        file: the name of its label file.
        sizes: of each foreground class, in `unit`.
        scattered: for each, the share of it that lies in small, separate pieces.
        confidence: for each, the Dice that the network expects. None for labels that someone has corrected.
        differences: how the scan is unlike the training scans.
    """

    name: str
    file: str
    unit: Unit
    sizes: tuple[float, ...]
    scattered: tuple[float, ...]
    confidence: tuple[float, ...] | None
    differences: tuple[str, ...]
    slices: tuple[Overlay, ...]


def voxel_size(scan: Traits) -> tuple[float, Unit]:
    if scan.in_pixels:
        return 1.0, "pixels"
    size = float(scan.spacing.prod())
    return (size / 1000, "ml") if len(scan.spacing) == 3 else (size, "mm2")


def count_voxels(labels: np.ndarray, classes: Classes) -> tuple[np.ndarray, np.ndarray]:
    """For each foreground class, all its voxels and those in stray components."""
    # SciPy is several times quicker along the order in memory.
    labels = np.ascontiguousarray(labels.transpose(np.argsort(np.abs(labels.strides))[::-1])).squeeze()
    counts = np.zeros((2, len(classes.foreground)))
    numbered = labels if classes.background else labels + 1
    for number, _, pieces, stray in components(np.atleast_1d(numbered), range(1, len(classes.foreground) + 1)):
        own = pieces[pieces > 0]
        counts[:, number - 1] = len(own), np.count_nonzero(stray[own])
    return counts[0], counts[1]


def draw_slices(scan: Scan, labels: np.ndarray, classes: Classes, count: int) -> tuple[Overlay, ...]:
    """Spread over the slices that hold a structure and their neighbours, where one may have been cut short."""
    view = View.of(scan)
    held = np.asarray(view(labels).any((1, 2)))
    near = np.convolve(held, np.ones(3))[1:-1] > 0
    choice = np.flatnonzero(near if near.sum() <= count else held) if held.any() else np.arange(len(held))
    count = min(count, len(choice))
    chosen = choice[((np.arange(count) + 0.5) * len(choice) / count).astype(int)]
    return tuple(Overlay.draw(scan, labels, classes, view, int(index)) for index in chosen)
