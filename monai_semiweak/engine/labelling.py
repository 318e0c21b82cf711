"""Predicting the training cases between stages."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from monai_semiweak.data.cache import CachedCase, DiskArray, draw_anchors
from monai_semiweak.data.preprocessing import likeliest
from monai_semiweak.data.sampler import PseudoLabel
from monai_semiweak.engine.clock import Clock
from monai_semiweak.engine.model import Model
from monai_semiweak.engine.pieces import is_organ, one_piece_classes, sightings, stray_pieces

# A voxel is predicted in about a quarter of the time that it takes to train on it.
PREDICTION_COST = 0.25
MAX_WITNESSES = 40


def affordable(cases: Sequence[CachedCase], clock: Clock, share: float, deadline: float) -> Iterator[CachedCase]:
    """As many cases as cost this share of the training so far, and at least one. Under `--steps` nothing is timed."""
    plan = clock.plan.for_teaching
    voxels = share * clock.position.step * plan.sampling.batch_size * np.prod(plan.sampling.patch) / PREDICTION_COST
    longest = 0.0
    for case in cases:
        start = clock.seconds
        yield case
        longest = max(longest, clock.seconds - start)
        voxels -= np.prod(case.shape) * plan.inference.views
        if voxels <= 0 or clock.seconds + longest > deadline:
            return


def witnesses(cases: Sequence[CachedCase]) -> list[CachedCase]:
    """The cases to judge a class's pieces by, annotated ones first."""
    return sorted(cases, key=lambda case: not case.annotated)[:MAX_WITNESSES]


def find_one_piece(model: Model, cases: Iterable[CachedCase]) -> tuple[int, ...]:
    classes = model.plan.classes.foreground
    seen = [sightings(_labels(model.probabilities(case.image)), case.annotation, classes) for case in cases]
    return one_piece_classes(seen, classes)


def pseudo_label(model: Model, cases: Iterable[CachedCase], folder: Path) -> tuple[dict[CachedCase, PseudoLabel], bool]:
    """Each case's probabilities, and whether every class is an organ.

    What a case's annotation rules out is removed, and so are an organ's stray pieces.
    """
    plan, stored, seen = model.plan, {}, []
    for number, case in enumerate(cases):
        probabilities, annotation = model.probabilities(case.image), case.annotation
        if case.annotated:
            # The floor leaves something to choose from where the model was sure of a class that is ruled out.
            probabilities = probabilities.clamp_(min=1).mul_(torch.from_numpy(annotation.candidates))
        seen.append(sightings(_labels(probabilities), annotation, plan.classes.foreground))
        stored[case] = DiskArray.write(folder / f"{number}.probabilities", probabilities.numpy())

    one_piece = plan.inference.one_piece
    if plan.inference.find_one_piece and plan.classes.background:
        one_piece = one_piece_classes(seen, plan.classes.foreground)
    found = {}
    for case, array in stored.items():
        values = np.array(array.read(folder))
        labels = _labels(torch.from_numpy(values))
        mistakes = []
        if one_piece and (stray := stray_pieces(labels, one_piece)).any():
            labels[stray], values[1:, stray], values[0, stray] = 0, 0, 255
            DiskArray.write(folder / array.name, values)
            # Background that was taken for a structure is the background most worth seeing again.
            mistakes = [draw_anchors(~stray, 1)]
        found[case] = PseudoLabel(folder, array, np.concatenate([draw_anchors(labels, len(plan.classes)), *mistakes]))
    return found, all(is_organ(seen, label) for label in plan.classes.foreground)


def _labels(probabilities: torch.Tensor) -> np.ndarray:
    return likeliest(probabilities).numpy().astype(np.min_scalar_type(len(probabilities)))
