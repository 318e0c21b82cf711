"""What is measured and drawn of one scan's labels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.drawing import Overlay, View
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine.inference.components import components
from monai_semiweak.engine.inference.review.traits import Traits

Unit = Literal["ml", "mm2", "pixels"]
# A slice takes some 10 kB, so this many keep the page quick to open.
SLICES_IN_ALL, SLICES_A_CASE = 3000, 12
MOST_VOXELS = 2**22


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


def count_voxels(labels: np.ndarray, classes: Classes) -> np.ndarray:
    """Of each foreground class."""
    first, count = int(classes.background), len(classes)
    planes = [np.bincount(plane[plane >= first], minlength=count)[first:count] for plane in _in_order(labels)]
    return np.sum(planes, 0)


def scattered(labels: np.ndarray, classes: Classes) -> np.ndarray:
    """For each foreground class, the share of it that lies in stray components. A large scan is thinned out first."""
    step = math.ceil((labels.size / MOST_VOXELS) ** (1 / max(labels.squeeze().ndim, 1)))
    numbered = np.ascontiguousarray(_in_order(labels)[::step, ::step, ::step]) + (not classes.background)
    shares = np.zeros(len(classes.foreground))
    for number, _, pieces, stray in components(numbered, range(1, len(shares) + 1)):
        shares[number - 1] = stray[pieces[pieces > 0]].mean()
    return shares


def slices_for(cases: int) -> int:
    """How many each of so many cases may show."""
    return min(max(SLICES_IN_ALL // cases, 1), SLICES_A_CASE)


def spread[T](items: Sequence[T], count: int) -> tuple[T, ...]:
    """At most `count` of them, evenly."""
    count = min(count, len(items))
    return tuple(items[int((number + 0.5) * len(items) / count)] for number in range(count))


def draw_slices(scan: Scan, labels: np.ndarray, classes: Classes, count: int) -> tuple[Overlay, ...]:
    """Spread over the slices that hold a structure and their neighbours, where one may have been cut short."""
    view = View.of(scan)
    held = np.asarray(view(labels).any((1, 2)))
    near = np.convolve(held, np.ones(3))[1:-1] > 0
    choice = np.flatnonzero(near if near.sum() <= count else held).tolist() or range(len(held))
    return tuple(Overlay.draw(scan, labels, classes, view, index) for index in spread(choice, count))


def _in_order(labels: np.ndarray) -> np.ndarray:
    """With the axes as they lie in memory, which is several times quicker, and a single slice's first."""
    return labels.transpose(sorted(range(3), key=lambda axis: (labels.shape[axis] > 1, -abs(labels.strides[axis]))))
