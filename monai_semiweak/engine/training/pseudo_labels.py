"""Pseudo-labels: the training cases, predicted between stages."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from monai_semiweak.annotations import Annotation
from monai_semiweak.data.patches.cache import CachedCase, DiskArray, draw_anchors
from monai_semiweak.data.patches.labelling import likeliest
from monai_semiweak.data.patches.sampler import PseudoLabel
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.engine.training.clock import Clock
from monai_semiweak.engine.training.outlining import Outlining
from monai_semiweak.engine.training.strays import marks_in_strays, mistaken_strays, one_piece_classes
from monai_semiweak.log import logger

# A voxel is predicted in about a quarter of the time that it takes to train on it.
PREDICTION_COST = 0.25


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


def pseudo_label(
    model: Model, cases: Iterable[CachedCase], folder: Path, outlining: Outlining | None = None
) -> dict[CachedCase, PseudoLabel]:
    """Each case's probabilities, among the classes that its annotation allows.

    Of a class that comes in one piece, strays that look like mistakes become background. A case whose outlines
    are chosen anew, to fit the prediction, comes back as another `CachedCase` of its name.
    """
    plan, stored, seen = model.plan, {}, []
    for number, case in enumerate(cases):
        probabilities = model.probabilities(case.image)
        if outlining:
            case = outlining.revise(case, probabilities, plan.preprocessing, folder / str(number))
        if case.annotated:
            filter_probabilities(probabilities, case.annotation)
            seen.append(marks_in_strays(likeliest(probabilities), case.annotation, plan.classes.foreground))
        stored[case] = DiskArray.write(folder / f"{number}.probabilities", probabilities.numpy())

    one_piece = plan.inference.one_piece
    if plan.inference.find_one_piece and plan.classes.background:
        one_piece = one_piece_classes(seen, plan.classes.foreground)
    found, cleaned = {}, 0
    for case, array in stored.items():
        values = np.array(array.read(folder))
        labels, hard_negatives = likeliest(torch.from_numpy(values)), []
        if one_piece and (mistakes := mistaken_strays(labels, values, case.annotation, one_piece)).any():
            labels[mistakes], values[1:, mistakes], values[0, mistakes] = 0, 0, 255
            DiskArray.write(folder / array.name, values)
            cleaned += 1
            # Background that was taken for a structure is the background most worth seeing again.
            hard_negatives = [draw_anchors(~mistakes, 1)]
        anchors = np.concatenate([draw_anchors(labels, len(plan.classes)), *hard_negatives])
        found[case] = PseudoLabel(folder, array, anchors)
    if cleaned:
        names = ", ".join(plan.classes.names[label] for label in one_piece)
        logger.info(f"In {cleaned} cases, self-training takes small, doubtful pieces of {names} for background.")
    return found


def filter_probabilities(probabilities: Tensor, annotation: Annotation) -> None:
    """In place, share each voxel's 255 among its candidates."""
    for plane, index in zip(probabilities.unbind(1), annotation.index):
        if (index != annotation.num_classes).any():
            # The floor leaves something to choose from where the model was sure of a class that is ruled out.
            kept = plane.float().clamp_(min=0.1) * torch.from_numpy(annotation.table.T[:, index])
            plane.copy_(kept.mul_(255 / kept.sum(0)).round_())
