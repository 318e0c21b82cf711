"""What cross-validation says of a run's accuracy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.special import expit, logit

from monai_semiweak.data.dataset import Classes
from monai_semiweak.engine.bundle_file import BundleFile
from monai_semiweak.engine.evaluation.held_out import HeldOut
from monai_semiweak.engine.evaluation.validation import LEAST_PATIENTS, is_wide, jackknife_margin
from monai_semiweak.engine.metrics import defined_mean, dice
from monai_semiweak.log import counted
from monai_semiweak.settings import Settings

# On the dozen patients that such a run has, a 95% interval spans most of the scale, and so guides no decision.
CONFIDENCE = 0.8
# The final model has more annotation and time than a fold's, and may be rid of this share of its errors.
GAIN = 0.25
# Annotated slices miss the mistakes between and beyond them. A whole scan may have this much more.
UNSEEN = 0.25


class Range(Settings):
    """A figure with its interval, if there are the patients for one."""

    value: float
    interval: tuple[float, float] | None = None

    def percent(self, layout: str) -> str:
        low, high = (layout.format(round(100 * end)) for end in self.interval or (0, 0))
        return layout.format(round(100 * self.value)) + f" ({low} to {high})" * bool(self.interval)


class ClassAccuracy(Settings):
    """`patients` are those whose annotation shows the class. A `size_bias` of 0.1 means a tenth too large."""

    name: str
    patients: int
    dice: Range | None
    size_bias: Range | None

    def __str__(self) -> str:
        if not (self.patients and self.dice and self.size_bias):
            return f"{self.name}: not measured, since no held-out mask or slice shows it."
        figures = f"Dice {self.dice.percent('{}')}, size {self.size_bias.percent('{:+}%')}"
        unsure = self.patients < LEAST_PATIENTS or is_wide(self.dice.interval)
        return f"{self.name}: {figures}, on {counted(self.patients, 'patient')}{'; too little to tell' * unsure}."


class Accuracy(BundleFile):
    """`doubts` are the reasons why there is too little to tell."""

    PATH = "docs/accuracy.json"

    version: Literal[1] = 1
    folds: int
    patients: int
    dice: Range | None
    classes: tuple[ClassAccuracy, ...]
    doubts: tuple[str, ...]

    @classmethod
    def of(cls, cases: Sequence[HeldOut], classes: Classes, folds: int, doubts: Sequence[str] = ()) -> Accuracy:
        counts, labels = np.stack([case.counts for case in cases]), classes.foreground
        true, predicted = counts.sum(2)[:, labels], counts.sum(1)[:, labels]
        whole = np.array([case.whole for case in cases])
        weights, unseen = _weights(true + predicted, whole), UNSEEN * float(np.mean(~whole))
        names, patient = np.unique([case.patient for case in cases], return_inverse=True)

        def ratios(part: np.ndarray, total: np.ndarray) -> np.ndarray:
            """For each class, of the sums over all patients, and then of those without each patient in turn."""
            sums = np.zeros((2, 1 + len(names), len(labels)))
            np.add.at(sums[0], 1 + patient, part)
            np.add.at(sums[1], 1 + patient, total)
            above, below = sums.sum(1, keepdims=True) - sums
            return np.divide(above, below, out=np.full_like(above, np.nan), where=below > 1e-9)

        scores, sizes = ratios(weights * np.nan_to_num(dice(counts)[:, labels]), weights), ratios(predicted, true)
        by_class = [
            ClassAccuracy(
                name=classes.names[label],
                patients=len(set(patient[true[:, column] > 0])),
                dice=_dice_range(scores[:, column], unseen),
                size_bias=_bias_range(sizes[:, column]),
            )
            for column, label in enumerate(labels)
        ]
        overall, showing = _dice_range(defined_mean(scores.T), unseen), len(set(patient[true.any(1)]))
        if showing < LEAST_PATIENTS:
            doubts = [f"Only {counted(showing, 'patient')} could be scored. Outline slices of more patients.", *doubts]
        elif not doubts and (not overall or is_wide(overall.interval)):
            doubts = ["The interval is too wide to rely on. Outline slices of more patients."]
        return cls(folds=folds, patients=len(names), dice=overall, classes=tuple(by_class), doubts=tuple(doubts))

    @property
    def lines(self) -> list[str]:
        return [self.headline, *map(str, self.classes), f"Each range is an {CONFIDENCE:.0%} interval."]

    @property
    def headline(self) -> str:
        source = f"{self.folds}-fold cross-validation on the annotation of {counted(self.patients, 'patient')}"
        if self.doubts or not self.dice:
            seen = f" gave Dice {self.dice.percent('{}')}" if self.dice else " gave no score"
            return " ".join([f"There is too little to tell how accurate this model is: {source}{seen}.", *self.doubts])
        low, high = np.multiply(self.dice.interval or (0, 1), 100)
        return (
            f"Expect a Dice of {low:.0f} to {high:.0f} on scans like these: {source} gave {100 * self.dice.value:.0f}."
        )


def _weights(sizes: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """A whole scan counts once. Slices count by a structure's size on them, as they would in their volume's Dice."""
    usual = defined_mean(np.where((sizes > 0) & ~whole[:, None], sizes, np.nan))
    return np.where(whole[:, None], sizes > 0, np.nan_to_num(sizes / usual))


def _dice_range(scores: np.ndarray, unseen: float) -> Range | None:
    """From the score, followed by those without each patient. On the logit scale, as Dice has a long tail below."""
    if np.isnan(score := float(scores[0])):
        return None
    if (margin := jackknife_margin(scores[1:], CONFIDENCE)) is None:
        return Range(value=score)
    centre = np.clip(score, 0.01, 0.99)
    low, high = expit(logit(centre) + np.array([-margin, margin]) / (centre * (1 - centre)))
    return Range(
        value=score, interval=(min(max(low - unseen * (1 - low), 0), score), max(high + GAIN * (1 - high), score))
    )


def _bias_range(sizes: np.ndarray) -> Range | None:
    if np.isnan(ratio := float(sizes[0])):
        return None
    margin = jackknife_margin(sizes[1:], CONFIDENCE)
    return Range(value=ratio - 1, interval=None if margin is None else (max(ratio - margin, 0) - 1, ratio + margin - 1))
