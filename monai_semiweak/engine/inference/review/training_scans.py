"""What a model's training scans were like. These are rounded statistics over all of them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import PositiveFloat, PositiveInt, model_validator

from monai_semiweak.engine.bundle_file import BundleFile
from monai_semiweak.engine.inference.review.traits import FEATURES, Traits
from monai_semiweak.log import counted
from monai_semiweak.settings import Settings

# A stray scan among the training scans must not make its kind usual. A kind is usual from this share on.
RARE = 0.1
# How many scans it takes to say what they look like, and how much they vary.
LEAST_FOR_LOOKS, LEAST_FOR_LIMIT = 3, 8
# No feature is trusted to be steadier than this.
LEAST_SPREAD = 0.01
SCANS_AN_AXIS, MOST_AXES = 4, 12
# A scan is unlike the others at this multiple of the distance that nine in ten of them stay within.
MARGIN = 1.5

Span = tuple[PositiveFloat, PositiveFloat]


class Geometry(Settings):
    """For each of `Traits.spacing` and `Traits.extent`, the span of all but the most extreme scans."""

    spacing: tuple[Span, ...]
    extent: tuple[Span, ...]
    unit: Literal["mm", "pixels"]

    @classmethod
    def of(cls, scans: Sequence[Traits]) -> Geometry:
        def spans(values: list[np.ndarray]) -> tuple[Span, ...]:
            ends = np.quantile(values, [RARE / 2, 1 - RARE / 2], axis=0, method="nearest")
            return tuple((float(f"{low:.2g}"), float(f"{high:.2g}")) for low, high in ends.T)

        return cls(
            spacing=spans([scan.spacing for scan in scans]),
            extent=spans([scan.extent for scan in scans]),
            unit="pixels" if all(scan.in_pixels for scan in scans) else "mm",
        )


class Looks(Settings):
    """A normal distribution of `Traits.looks`, of all channels together.

    Its covariance is that of the principal `axes`, each as long as its standard deviation, plus `spread` squared.
    """

    centre: list[float]
    spread: list[PositiveFloat]
    axes: list[list[float]]

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if len(self.centre) % FEATURES or any(len(row) != len(self.centre) for row in (self.spread, *self.axes)):
            raise ValueError(f"centre, spread and each of the axes need {FEATURES} numbers for each channel")
        return self

    @classmethod
    def of(cls, looks: np.ndarray) -> Looks:
        looks = looks.reshape(len(looks), -1).astype(float)
        offsets = abs(looks - np.median(looks, 0))
        oddity = (offsets / np.hypot(np.quantile(offsets, 0.8, axis=0), LEAST_SPREAD)).mean(1)
        looks = looks[oddity <= np.quantile(oddity, 1 - RARE, method="higher")]
        _, lengths, directions = np.linalg.svd((looks - looks.mean(0)) / np.sqrt(len(looks) - 1), full_matrices=False)
        # With an axis for every few scans, no scan's own features can be told from them.
        axes = (lengths[:, None] * directions)[: min(len(looks) // SCANS_AN_AXIS, MOST_AXES)]
        # Few scans show few of the ways in which scans vary, so each feature keeps some variance of its own.
        variance = looks.var(0, ddof=1)
        rest = variance - (axes**2).sum(0) + variance * SCANS_AN_AXIS / len(looks)
        centre, spread = looks.mean(0), np.sqrt(rest + LEAST_SPREAD**2)
        return cls(centre=centre.round(3).tolist(), spread=spread.round(3).tolist(), axes=axes.round(3).tolist())

    @cached_property
    def _precision(self) -> np.ndarray:
        axes = np.reshape(self.axes, (-1, len(self.centre)))
        return np.linalg.inv(axes.T @ axes + np.diag(np.square(self.spread)))

    def distance(self, looks: np.ndarray) -> np.ndarray:
        """Mahalanobis's, of (..., channels, features), scaled to about 1 for a usual scan."""
        offsets = looks.reshape(*looks.shape[:-2], -1) - self.centre
        return np.sqrt((offsets @ self._precision * offsets).mean(-1))


class TrainingScans(BundleFile):
    """
    Attributes:
        ct_share, colour_share: of the scans, those in Hounsfield units, and those whose channels differ.
        geometry: of single pictures (2) and of volumes (3), where they are usual.
        limit: the distance from `looks` beyond which a scan is unlike the training scans.
    """

    PATH = "configs/training_scans.json"

    version: Literal[1] = 1
    count: PositiveInt
    ct_share: float
    colour_share: float = 0
    geometry: dict[int, Geometry]
    looks: Looks | None
    limit: PositiveFloat | None

    @classmethod
    def of(cls, scans: Sequence[Traits]) -> TrainingScans:
        by_dims = {dims: [scan for scan in scans if len(scan.spacing) == dims] for dims in (2, 3)}
        looks = np.stack([scan.looks for scan in scans])
        return cls(
            count=len(scans),
            ct_share=round(float(np.mean([scan.hounsfield for scan in scans])), 2),
            colour_share=round(float(np.mean([scan.coloured for scan in scans])), 2),
            geometry={dims: Geometry.of(own) for dims, own in by_dims.items() if len(own) >= RARE * len(scans)},
            looks=Looks.of(looks) if len(scans) >= LEAST_FOR_LOOKS else None,
            limit=_limit(looks) if len(scans) >= LEAST_FOR_LIMIT else None,
        )

    def __str__(self) -> str:
        """For a model's card."""
        kinds = []
        for dims, geometry in self.geometry.items():
            kind = "volumes" if dims == 3 else "single pictures"
            spacing = f", with a spacing of {spans_text(geometry.spacing)} mm" * (geometry.unit == "mm")
            kinds.append(f"{kind} of {spans_text(geometry.extent)} {geometry.unit}{spacing}")
        modality = ", in Hounsfield units" * (self.ct_share > 1 - RARE)
        return f"{counted(self.count, 'scan')}: {', and '.join(kinds)}{modality}."


def spans_text(spans: Sequence[Span]) -> str:
    return " x ".join(f"{low:g}" if low == high else f"{low:g}-{high:g}" for low, high in spans)


def _limit(looks: np.ndarray) -> float:
    """Each fifth of the scans is measured against the rest, as a new scan will be against them all."""
    part = np.arange(len(looks)) * 5 // len(looks)
    distances = np.concatenate([Looks.of(looks[part != n]).distance(looks[part == n]) for n in range(5)])
    return round(MARGIN * max(float(np.quantile(distances, 1 - RARE)), 1), 2)
