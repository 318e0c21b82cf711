"""Whether and how a run turns its boxes and points into masks, before its first stage."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from monai_semiweak.annotations import Kind
from monai_semiweak.data.checks import check_dataset
from monai_semiweak.data.dataset import Case, Dataset
from monai_semiweak.data.patches.cache import CachedCase, reannotated
from monai_semiweak.data.patches.preprocessing import Preprocessing
from monai_semiweak.engine.plan import Budget, Plan
from monai_semiweak.engine.planning.fingerprint import Fingerprint, best_annotated, fingerprint
from monai_semiweak.engine.planning.planner import classes_to_fill
from monai_semiweak.engine.run_folder import RunFolder
from monai_semiweak.engine.training.request import Request
from monai_semiweak.engine.weights import load_tensors, save_tensors
from monai_semiweak.errors import InputError
from monai_semiweak.log import counted, logger
from monai_semiweak.pretrained import SAM2, Unavailable, model_folder
from monai_semiweak.prompts.marked import by_slice
from monai_semiweak.prompts.outlines import Outlines
from monai_semiweak.prompts.proposing import Allowance, propose
from monai_semiweak.prompts.sam import OPTION, PromptModel

VERSION = 1
# Of a budget in minutes, the share that outlining may take. Under `--steps`, a slice is worth this many steps.
SHARE, STEPS_A_SLICE = 0.25, 4
# What a plan, which holds no paths, calls a model from a folder.
FOLDER = "folder"
PROMPTS = (Kind.BOX, Kind.POINT)


@dataclass(frozen=True, eq=False)
class Outlining:
    """
    Attributes:
        model: as the plan names it.
        cases: the training cases with the expert's annotation alone, by name.
        seconds: what it took, or 0 if the run already had the outlines.
    """

    model: str
    outlines: Outlines
    cases: Mapping[str, Case]
    seconds: float

    def fingerprints(self, dataset: Dataset, known: Sequence[Fingerprint]) -> list[Fingerprint]:
        """What the planner sees: it takes the structures' sizes from the outlines, and finds no case finished."""
        marked = tuple(
            self.outlines.case(case) for case, own in zip(dataset.cases, known) if own.annotated_slices.any()
        )
        found = check_dataset(replace(dataset, cases=marked, validation=()), fingerprint).descriptions
        return [replace(found.get(name, own), dense=False) for name, own in zip(self.cases, known)]

    def save(self, folder: RunFolder) -> None:
        header = {"version": VERSION, "model": self.model, "data": _identity(list(self.cases.values()))}
        save_tensors(header | self.outlines.stored(), folder.outlines)

    def revise(self, case: CachedCase, probabilities: Tensor, preprocessing: Preprocessing, path: Path) -> CachedCase:
        """The case with the outlines that fit a trained model's prediction, stored at `path` if they are others."""
        if not (before := self.outlines.structures.get(case.name)):
            return case
        scan, annotation = self.cases[case.name].load()
        _, grid = preprocessing(scan)
        after = self.outlines.revised(case.name, grid.labels(probabilities))
        if all(old.outlines[0] is new.outlines[0] for old, new in zip(before, after)):
            return case
        return reannotated(case, grid.annotation(self.outlines.annotation(annotation, after)), path)

    def summary(self, dataset: Dataset) -> str:
        found = self.outlines.all
        slices = sum(len(by_slice(own)) for own in self.outlines.structures.values())
        names = ", ".join(dataset.classes.names[label] for label in self.outlines.reach)
        lines = [
            f"There are no masks of {names}, so {counted(len(found), 'model-labelled outline')} on "
            f"{counted(slices, 'slice')} stand in for them. They are learned from, and never scored."
        ]
        if not all(one.is_box for one in found):
            lines.append(
                "Around a clicked outline, a thin rim is learned as background, "
                "and so is the rest of its slice where exhaustive_points says that every structure has a point."
            )
        return "\n".join(lines)


def outline(
    dataset: Dataset,
    fingerprints: Sequence[Fingerprint],
    request: Request,
    plan: Plan | None,
    folder: RunFolder | None,
    device: torch.device,
) -> Outlining | None:
    """Outlines for the classes that have boxes or points and no masks. `folder` is that of a run to resume."""
    source = request.prompt_source(plan)
    best = best_annotated(fingerprints, dataset.classes.foreground)
    classes = tuple(label for label, seen in best.items() if seen[0].kind in PROMPTS)
    if source and request.prompt_model and not classes:
        logger.info(f"{OPTION} has no effect, as no class has boxes or points and no masks.")
    if not (source and classes):
        return None
    name, cases = SAM2 if source == SAM2 else FOLDER, {case.name: case for case in dataset.cases}
    if folder and folder.outlines.is_file():
        stored = load_tensors(folder.outlines)
        same = (stored["version"], stored["model"], stored["data"]) == (VERSION, name, _identity(dataset.cases))
        if same and all(case.signature for case in dataset.cases):
            return Outlining(name, Outlines.from_stored(stored), cases, 0)
    if name == FOLDER and not request.prompt_model:
        raise InputError(f"the plan outlines boxes and points with a model from a folder; name it with {OPTION}")
    try:
        weights = model_folder(source, OPTION)
    except Unavailable as error:
        if request.prompt_model:
            raise
        logger.info(f"Boxes and points are not turned into outlines, as {error}.")
        return None

    shown = {
        case: own
        for case, found in zip(dataset.cases, fingerprints)
        if (
            own := {label for label in classes if label in found.structures and found.structures[label].kind in PROMPTS}
        )
    }
    allowance = _allowance(plan.budget if plan else request.final_budget)
    structures = propose(PromptModel(weights, device), shown, allowance, plan.seed if plan else request.seed or 0)
    seconds = time.monotonic() - allowance.start
    logger.info(f"Outlined boxes and points in {len(structures)} of {counted(len(shown), 'case')} in {seconds:.0f} s.")
    return Outlining(name, Outlines(classes, structures), cases, seconds) if structures else None


def with_outlining(plan: Plan, outlining: Outlining | None, fingerprints: Sequence[Fingerprint]) -> Plan:
    """The plan, saying what happens. If it counted on outlines and there are none, its boxes are filled."""
    if outlining:
        return plan.changed({"prompt_model": outlining.model, "fill_boxes": False})
    if not plan.prompt_model:
        return plan
    best = best_annotated(fingerprints, plan.classes.foreground)
    return plan.changed({"prompt_model": None, "fill_boxes": classes_to_fill(fingerprints, best, plan.method)})


def _allowance(budget: Budget) -> Allowance:
    return Allowance(budget.steps / STEPS_A_SLICE, False) if budget.steps else Allowance(SHARE * budget.total, True)


def _identity(cases: Sequence[Case]) -> list[tuple[str, str | None]]:
    return [(case.name, case.signature) for case in cases]
