"""Trains and scores the cells of one split."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from filelock import FileLock

from monai_semiweak.atomic import write_text
from monai_semiweak.bundle.training import train
from monai_semiweak.data.checks import check_dataset
from monai_semiweak.data.dataset import Case, Dataset
from monai_semiweak.data.simulate import Recipe, simulate
from monai_semiweak.data.simulate.recipe import assign
from monai_semiweak.engine.checkpoint import Checkpoint, Position
from monai_semiweak.engine.inference.loading import load_model, load_network, load_plan
from monai_semiweak.engine.metrics import confusion
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.planning.fingerprint import Fingerprint, fingerprint
from monai_semiweak.engine.run_folder import RunFolder
from monai_semiweak.engine.training.request import Request
from monai_semiweak.engine.weights import weights_of
from monai_semiweak.errors import InputError
from monai_semiweak.study.cells import Cell
from monai_semiweak.study.scores import Scores


class Runner:
    """`dataset` holds a split's training and validation cases with their dense labels. `cache` is this runner's own."""

    def __init__(
        self,
        dataset: Dataset,
        test: Sequence[Case],
        device: torch.device,
        cache: Path,
        on_step: Callable[[float], None] | None = None,
    ) -> None:
        self.dataset, self.test, self.device, self.cache, self.on_step = dataset, test, device, cache, on_step
        self._fingerprints: dict[Recipe, list[Fingerprint]] = {}

    def check(self, first: Cell, cells: Sequence[Cell]) -> None:
        """Refuse a budget or a change that cannot work now, and not after hours of other runs."""
        for cell in {cell.budget: cell for cell in cells}.values():
            assign(self.dataset.cases, cell.recipe)
        for cell in {id(cell.row): cell for cell in cells}.values():
            try:
                plan_of(cell, self.dataset, self._described(first.recipe), self.device)
            except InputError as error:
                raise InputError(f"{cell.row.label}: {error}") from error

    def run(self, cell: Cell) -> None:
        """The caller holds the cell's lock."""
        self._train(cell)
        if cell.scores.is_file():
            return
        model, classes = load_model(cell.bundle, self.device), self.dataset.classes
        counts = {}
        for case in self.test if cell.study.score_on == "test" else self.dataset.validation:
            scan, truth = case.load()
            counts[case.name] = confusion(model.segment(scan), truth.index, len(classes)).tolist()
        tasks = Counter(task.kind for own in assign(self.dataset.cases, cell.recipe).values() for task in own)
        write_text(cell.scores, Scores(classes=classes, annotated=tasks, confusions=counts).model_dump_json())

    def _train(self, cell: Cell) -> None:
        if cell.record.is_file():
            return
        if cell.start:
            with lock_of(cell.start):
                self._train(cell.start)
        folder, planned = RunFolder(cell.bundle), cell.folder / "plan.json"
        if not folder.checkpoint.is_file():
            start = load_plan(cell.start.bundle) if cell.start else None
            plan = plan_of(cell, self.dataset, self._described(cell.recipe), self.device, start)
            plan.save(planned)
            if cell.start:
                _after_first_stage(plan, cell.start).save(folder.checkpoint)
        dataset = simulate(self.dataset, cell.recipe)
        train(
            dataset, cell.bundle, plan=planned, resume=True, device=self.device, cache=self.cache, on_step=self.on_step
        )
        record = cell.identity | {"cases": Checkpoint.load(folder.checkpoint).data}
        write_text(cell.record, json.dumps(record, indent=2) + "\n")
        # It is several times the size of the weights, and a study may have a thousand runs.
        folder.checkpoint.unlink()

    def _described(self, recipe: Recipe) -> list[Fingerprint]:
        if recipe not in self._fingerprints:
            found = check_dataset(simulate(self.dataset, recipe), fingerprint).descriptions
            self._fingerprints[recipe] = [found[case.name] for case in self.dataset.cases]
        return self._fingerprints[recipe]


def lock_of(cell: Cell) -> FileLock:
    cell.folder.mkdir(parents=True, exist_ok=True)
    return FileLock(cell.folder / "lock")


def plan_of(
    cell: Cell, dataset: Dataset, cases: Sequence[Fingerprint], device: torch.device, start: Plan | None = None
) -> Plan:
    """The plan of `semiweak train` for the method, with one stage of it, after the start's stage if there is one."""
    study, row, device = cell.study, cell.row, torch.device(cell.study.sized_for or device)
    if row.method == "auto":
        steps = (
            study.steps
            or Request(method="supervised", preset=study.preset).new_plan(dataset, cases, device).budget.total
        )
        request = Request(steps=max(round(steps * row.length), 1), seed=cell.split)
        return request.new_plan(dataset, cases, device).changed(study.changes).changed(row.changes)
    request = Request(method=row.method, preset=study.preset, dims=study.dims, steps=study.steps, seed=cell.split)
    plan = request.new_plan(dataset, cases, device)
    steps = study.steps or (plan.budget.steps or 0) // len(plan.stages)
    before = (start.budget.steps or 0) if start else steps if cell.start else 0
    own = max(round(steps * row.length), 1)
    stages = [{"method": "supervised", "share": before}] if before else []
    stages.append({"method": row.method, "share": own, "options": plan.stages[-1].options | row.typed_options})
    if start:
        network = start.network.model_dump(include={"name", "channels", "strides", "arguments"})
        shared = {"preprocessing"}
        # Weak annotation may have led the planner to other axes, whose patches and mirrors do not fit the start's.
        if _axes(plan) != _axes(start):
            shared |= {"sampling", "strong", "inference"}
        plan = plan.changed({"network": network} | start.model_dump(include=shared))
    plan = plan.changed({"stages": stages, "budget": {"steps": before + own}}).changed(study.changes)
    changed = plan.changed(row.changes)
    if cell.start and _body(changed) != _body(plan):
        raise InputError("another network or preprocessing cannot go on from the shared start; add start: scratch")
    return changed


def _axes(plan: Plan) -> object:
    return plan.spatial_dims, plan.preprocessing.orientation, plan.size_unit


def _body(plan: Plan) -> object:
    return plan.network.model_dump(include={"name", "channels", "strides", "arguments"}), plan.preprocessing


def _after_first_stage(plan: Plan, start: Cell) -> Checkpoint:
    """The checkpoint that the plan would reach by training the start itself. A head of another kind begins anew."""
    source = load_plan(start.bundle)
    weights = weights_of(load_network(start.bundle))
    if source.network != plan.network:
        weights = {name: value for name, value in weights.items() if not name.startswith("head.")}
    cases = json.loads(start.record.read_bytes())["cases"]
    return Checkpoint(plan, cases, Position(stage=1, step=source.budget.steps or 0), inherited=weights)
