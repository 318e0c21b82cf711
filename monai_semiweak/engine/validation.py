"""Scores on cases that were not trained on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from monai_semiweak.data.cache import CachedCase
from monai_semiweak.data.dataset import Case
from monai_semiweak.engine.metrics import confusion, defined_mean, dice, mean_dice, pooled_miou
from monai_semiweak.engine.model import Model


@dataclass(frozen=True)
class Estimate:
    """Scores from 0 to 1 on the scans' own grids, where they are annotated. The interval is a 95% one, by patient."""

    dice: float
    interval: tuple[float, float] | None
    class_dice: tuple[float, ...]
    miou: float
    patients: int

    def __str__(self) -> str:
        interval = " (95% interval {:.1f} to {:.1f})".format(*np.multiply(self.interval, 100)) if self.interval else ""
        return f"Dice {100 * self.dice:.1f}{interval} on {self.patients} patient{'s' * (self.patients != 1)}"


def validation_score(model: Model, cases: Iterable[CachedCase]) -> float:
    """What chooses between checkpoints: the pooled mIoU, as in the thesis, on the model's grid."""
    classes = model.plan.classes
    counts = [confusion(model.labels(case.image), case.annotation.index, len(classes)) for case in cases]
    return pooled_miou(counts, classes.foreground)


def estimate(model: Model, cases: Sequence[Case]) -> Estimate:
    classes = model.plan.classes
    by_patient: dict[str, list[np.ndarray]] = {}
    for case in cases:
        scan, annotation = case.load()
        by_patient.setdefault(case.patient, []).append(confusion(model.segment(scan), annotation.index, len(classes)))
    patients = list(by_patient.values())
    counts = [one for patient in patients for one in patient]

    interval = None
    if len(patients) > 2:
        scores = [dice(np.stack(patient))[:, classes.foreground] for patient in patients]
        draws = np.random.default_rng(0).integers(len(patients), size=(1000, len(patients)))
        means = [defined_mean(defined_mean(np.concatenate([scores[n] for n in draw]))) for draw in draws]
        low, high = np.nanpercentile(means, [2.5, 97.5])
        interval = (float(low), float(high))
    per_class = tuple(defined_mean(dice(np.stack(counts)))[classes.foreground].tolist())
    overall = mean_dice(counts, classes.foreground)
    return Estimate(overall, interval, per_class, pooled_miou(counts, classes.foreground), len(patients))
