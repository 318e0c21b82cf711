"""Scores on cases that were not trained on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from monai_semiweak.annotations import Annotation
from monai_semiweak.data.dataset import Case
from monai_semiweak.data.patches.cache import CachedCase
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.engine.metrics import confusion, defined_mean, dice, pooled_miou
from monai_semiweak.log import counted

# With fewer patients, or a wider interval of Dice, there is too little to tell.
LEAST_PATIENTS, WIDEST = 5, 0.25


@dataclass(frozen=True)
class Estimate:
    """Scores from 0 to 1 on the scans' own grids, where they are annotated. The interval is a 95% one, by patient."""

    dice: float
    interval: tuple[float, float] | None
    class_dice: tuple[float, ...]
    miou: float
    patients: int

    def __str__(self) -> str:
        score, patients = f"Dice {100 * self.dice:.1f}", counted(self.patients, "patient")
        if not self.interval or self.patients < LEAST_PATIENTS or is_wide(self.interval):
            return f"{score} on {patients}, which is too little to tell how accurate the model is"
        return f"{score} (95% interval {100 * self.interval[0]:.1f} to {100 * self.interval[1]:.1f}) on {patients}"


def validation_score(model: Model, cases: Iterable[CachedCase]) -> float:
    """What chooses between checkpoints: the pooled mIoU, as in the thesis, on the model's grid."""
    counts = [annotated_confusion(model.labels(case.image), case.annotation) for case in cases]
    return pooled_miou(counts, model.plan.classes.foreground)


def estimate(model: Model, cases: Sequence[Case]) -> Estimate:
    foreground, counts = model.plan.classes.foreground, []
    for case in cases:
        scan, annotation = case.load()
        counts.append(annotated_confusion(model.segment(scan), annotation))
    scores, patients = dice(np.stack(counts))[:, foreground], np.array([case.patient for case in cases])
    by_class = defined_mean(scores)
    overall = float(defined_mean(by_class))
    without_each = np.array([defined_mean(defined_mean(scores[patients != one])) for one in np.unique(patients)])
    margin = jackknife_margin(without_each)
    interval = None if margin is None else (max(overall - margin, 0.0), min(overall + margin, 1.0))
    return Estimate(overall, interval, tuple(by_class.tolist()), pooled_miou(counts, foreground), len(without_each))


def annotated_confusion(predicted: np.ndarray, annotation: Annotation) -> np.ndarray:
    """Where the truth is only narrowed down, as when a class was not annotated, what it rules out is still wrong."""
    truth, table = annotation.index, annotation.table
    if len(table) > annotation.num_classes + 1:
        truth = np.where(table[truth, predicted], truth, table.argmax(1).astype(truth.dtype)[truth])
    return confusion(predicted, truth, annotation.num_classes)


def is_wide(interval: tuple[float, float] | None) -> bool:
    return not interval or interval[1] - interval[0] >= WIDEST


def jackknife_margin(without_each: np.ndarray, confidence: float = 0.95) -> float | None:
    """Half of an interval. With Student's t, since a bootstrap of a handful of patients is far too narrow."""
    freedom = len(without_each) - 1
    if freedom < 1 or np.isnan(without_each).any():
        return None
    return float(stdtrit(freedom, (1 + confidence) / 2) * np.sqrt(freedom * without_each.var()))
