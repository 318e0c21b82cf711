"""What a finished cell stores, and the scores of one method and budget over the splits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from monai_semiweak.data.dataset import Classes
from monai_semiweak.engine.metrics import defined_mean, dice, iou
from monai_semiweak.settings import Settings

METRICS = {"dice": "Dice", "pooled_dice": "Pooled Dice", "miou": "mIoU"}


class Scores(Settings):
    """Every metric follows from the cases' confusion matrices, so choosing another takes no second look at them.

    Attributes:
        annotated: how many slices or volumes got each kind of annotation.
    """

    version: Literal[1] = 1
    classes: Classes
    annotated: dict[str, int]
    confusions: dict[str, list[list[int]]]

    def by_class(self, metric: str) -> np.ndarray:
        """In percent, for each foreground class. The pooled metrics are the thesis's II.39 and II.13."""
        counts = np.array(list(self.confusions.values()))
        scores = defined_mean(dice(counts)) if metric == "dice" else (iou if metric == "miou" else dice)(counts.sum(0))
        return 100 * scores[self.classes.foreground]

    def overall(self, metric: str) -> float:
        return float(defined_mean(self.by_class(metric)))

    def minutes(self, each: Mapping[str, float]) -> float:
        return sum(count * each[kind] for kind, count in self.annotated.items())


@dataclass(frozen=True)
class Spread:
    """The scores of the splits that are done, out of `expected`."""

    values: Sequence[float]
    expected: int

    @property
    def mean(self) -> float:
        return float(np.mean(self.values)) if self.values else np.nan

    @property
    def deviation(self) -> float:
        """The sample standard deviation."""
        return float(np.std(self.values, ddof=1)) if len(self.values) > 1 else np.nan

    def __str__(self) -> str:
        if not self.values:
            return "n/a"
        text = f"{self.mean:.1f}" + (f" ± {self.deviation:.1f}" if len(self.values) > 1 else "")
        return text + (f" ({len(self.values)} of {self.expected})" if len(self.values) < self.expected else "")
