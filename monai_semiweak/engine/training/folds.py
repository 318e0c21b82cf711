"""Cross-validation: for each group of annotated patients, a model that is trained without them and scored on them."""

import math
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from monai_semiweak.annotations import Kind
from monai_semiweak.data.dataset import Case
from monai_semiweak.data.patches.cache import CachedCase
from monai_semiweak.engine.checkpoint import Checkpoint
from monai_semiweak.engine.evaluation.accuracy import Accuracy
from monai_semiweak.engine.evaluation.held_out import Comparison, HeldOut
from monai_semiweak.engine.inference.loading import load_network, load_plan
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.engine.metrics import mean_dice
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.run_folder import RunFolder
from monai_semiweak.engine.training.job import Job
from monai_semiweak.engine.training.resuming import continued
from monai_semiweak.engine.training.stages import Stages
from monai_semiweak.log import counted, logger

WORST_SLICES = 6
# A fold scores this many patients, and more for up to this share of its training time.
ALWAYS_SCORED, SCORING_SHARE = 10, 0.25
UNDERTRAINED = (
    "A fold failed to learn a class, so the score may be too low. Train for longer, or outline more patients."
)


def cross_validate(
    job: Job,
    state: Checkpoint,
    cases: Sequence[CachedCase],
    folder: RunFolder,
    device: torch.device,
    stages: Callable[..., Stages],
) -> tuple[Accuracy, list[Comparison]]:
    """The estimate, and the worst held-out slices. Every fold is a run of its own, and resumes like one."""
    drawn = [case for case in job.dataset.cases if Kind.MASK in job.fingerprints[case.name].kinds]
    shown: dict[str, set[int]] = {}
    for case in drawn:
        shown.setdefault(case.patient, set()).update(job.fingerprints[case.name].structures)
    groups = deal(shown, job.plan.folds, job.plan.seed)
    plan, scores = fold_plan(job.plan, len(groups)), list[HeldOut]()
    doubts = list(_doubts(job))
    # Past its first step, a run's own weights have seen every patient.
    initial = job.initial_weights if state.position.step else state.inherited
    for number, group in enumerate(groups, 1):
        logger.info(
            f"Fold {number} of {len(groups)}: {plan.budget} without {counted(len(group), 'annotated patient')}."
        )
        own = RunFolder(folder.folds / str(number))
        # A held-out patient's scans without annotation stay out too.
        training = [cached for case, cached in zip(job.dataset.cases, cases) if case.patient not in group]
        fold = _starting_point(own, Checkpoint(plan, f"{state.data} without {sorted(group)}", inherited=initial))
        if not fold.finished:
            # Handlers save and log, and would take a fold for the model.
            stages(fold, training, [], own, handlers=()).train()
            fold.finished = True
            fold.save(own.checkpoint)
            shutil.rmtree(own.cache, ignore_errors=True)
        model = Model(load_plan(own.root), load_network(own.root), device, encoder=job.encoder)
        scores += _score(model, [case for case in drawn if case.patient in group])
        if model.plan.failures and UNDERTRAINED not in doubts:
            doubts.append(UNDERTRAINED)
    logger.info(f"The final model: {job.plan.budget} with all patients.")
    classes = job.plan.classes
    scores.sort(key=lambda case: np.nan_to_num(mean_dice([case.counts], classes.foreground), nan=2))
    return Accuracy.of(scores, classes, len(groups), doubts), [case.worst for case in scores[:WORST_SLICES]]


def _score(model: Model, cases: Sequence[Case]) -> Iterator[HeldOut]:
    """Patients in a random order, so that those there is time for stand for the rest."""
    deadline = time.monotonic() + SCORING_SHARE * 60 * (model.plan.budget.minutes or math.inf)
    patients = np.random.default_rng(model.plan.seed).permutation(sorted({case.patient for case in cases}))
    for done, patient in enumerate(tqdm(patients, "Scoring", unit="patient", leave=False, disable=None)):
        if done >= ALWAYS_SCORED and time.monotonic() > deadline:
            logger.info(f"There was time to score {done} of this fold's {len(patients)} patients.")
            return
        yield from (HeldOut.score(model, case) for case in cases if case.patient == patient)


def _doubts(job: Job) -> Iterator[str]:
    masks = [one for case in job.fingerprints.values() for label, one in case.structures.items() if label]
    outlined = [one.outlined for one in masks if one.kind is Kind.MASK]
    if 2 * sum(outlined) < len(outlined):
        yield "Scribbles do not show where a structure ends, so their score is too high. Outline some whole slices."


def deal(shown: Mapping[str, set[int]], folds: int, seed: int) -> list[set[str]]:
    """The patients in even groups, over which those who show the rarest classes are spread."""
    holders = np.bincount([label for labels in shown.values() for label in labels])
    shuffled = np.random.default_rng(seed).permutation(sorted(shown)).tolist()
    ordered = sorted(shuffled, key=lambda patient: sorted((holders[label], label) for label in shown[patient]))
    return [set(ordered[start::folds]) for start in range(min(folds, len(ordered)))]


def fold_plan(plan: Plan, folds: int) -> Plan:
    """The plan on a fold's share of the budget. As in the planner, rounds of self-training go by its square root."""
    stages = plan.stages
    if all(stage.method == "self_training" for stage in stages[1:]):
        stages = stages[: 1 + int((len(stages) - 1) / math.sqrt(folds))]
    steps, minutes = plan.budget.steps, plan.budget.minutes or 0
    budget: dict[str, Any] = {"steps": max(steps // folds, len(stages))} if steps else {"minutes": minutes / folds}
    return plan.changed({"budget": budget, "stages": stages, "folds": 0})


def _starting_point(folder: RunFolder, fresh: Checkpoint) -> Checkpoint:
    """A fold starts again when the data has changed, since its patients may be others."""
    if folder.checkpoint.is_file() and (stored := Checkpoint.load(folder.checkpoint)).data == fresh.data:
        return continued(stored, fresh.plan)
    shutil.rmtree(folder.root, ignore_errors=True)
    return fresh
