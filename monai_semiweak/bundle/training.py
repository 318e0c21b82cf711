"""Check the data, write a plan as a bundle, and run it. Every door to training leads here."""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from monai_semiweak.bundle.claim import check_available, claim
from monai_semiweak.bundle.files import write_bundle
from monai_semiweak.bundle.loading import load_network, load_plan
from monai_semiweak.bundle.request import Request, check_fit, continued
from monai_semiweak.data.cache import CachedCase, cache_case
from monai_semiweak.data.checks import check_dataset
from monai_semiweak.data.dataset import Case, Dataset
from monai_semiweak.data.layouts import open_dataset
from monai_semiweak.data.splits import split_by_patient
from monai_semiweak.engine.checkpoint import Checkpoint, Weights, weights_of
from monai_semiweak.engine.fingerprint import fingerprint
from monai_semiweak.engine.folder import RunFolder
from monai_semiweak.engine.hardware import choose_device, keep_freed_memory
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.run import Run
from monai_semiweak.engine.summary import describe, remarks
from monai_semiweak.engine.validation import Estimate, estimate
from monai_semiweak.errors import InputError
from monai_semiweak.log import logger

VALIDATION, HELD_OUT = "Validation cases, which also chose the checkpoint", "Held-out cases"


@dataclass(frozen=True)
class Result:
    """`scores` are on cases that were not trained on, under `VALIDATION` and `HELD_OUT`."""

    folder: RunFolder
    plan: Plan
    scores: dict[str, Estimate] = field(default_factory=dict)


def train(
    data: Dataset | Path | str,
    out: Path | str,
    *,
    resume: bool = False,
    plan_only: bool = False,
    device: torch.device | str | None = None,
    test: Sequence[Case] = (),
    cache: Path | None = None,
    on_plan: Callable[[Plan], None] | None = None,
    on_step: Callable[[float], None] | None = None,
    **options: Any,
) -> Result:
    """Train a bundle in `out`. `options` are those of `Request`, such as `method`, `minutes`, `steps` and `seed`.

    Args:
        test: cases to score once, at the end.
        cache: a folder for preprocessed cases that outlives the run. By default they are deleted when it finishes.
        on_plan: hears the plan before it is run.
        on_step: hears the share of the budget that is spent, and may raise to stop the run.
    """
    request, folder, device = Request.parse(options, "train"), RunFolder(Path(out)), choose_device(device)
    request.check()
    check_available(folder, resume)
    plan = None
    if stored := (folder.plan if resume and folder.plan.is_file() else request.plan):
        plan = request.given_plan(stored, resuming=stored == folder.plan)
    if plan and folder.checkpoint.is_file() and continued(Checkpoint.load(folder.checkpoint), plan).finished:
        logger.info(f"The run in {folder.root} is finished, and was left alone. A larger budget would extend it.")
        return Result(folder, load_plan(folder.root))

    dataset = data if isinstance(data, Dataset) else open_dataset(Path(data))
    checked = check_dataset(dataset, fingerprint)
    shares = (
        (plan.validation_share, plan.holdout_share, plan.seed)
        if plan
        else (request.validation, request.holdout, request.seed)
    )
    dataset, held_out = split_by_patient(dataset, validation=shares[0] or 0, test=shares[1] or 0, seed=shares[2] or 0)
    fingerprints = [checked.descriptions[case.name] for case in dataset.cases]
    plan = plan or request.new_plan(dataset, fingerprints, device)
    check_fit(plan, dataset)
    test = (*test, *held_out)

    with claim(folder, resume):
        summary = "\n".join(
            [checked.summary, *checked.warnings, *_set_aside(dataset, test), *remarks(plan, fingerprints)]
        )
        logger.info("\n".join(filter(None, [plan.note, summary])))
        logger.info("\n".join(f"{name + ':':9}{line}" for name, line in describe(plan, device).items()))
        if on_plan:
            on_plan(plan)
        state = _starting_point(folder, plan, dataset, request.init, resume)
        write_bundle(folder, plan)
        if request.init:
            state.save(folder.checkpoint)
        if plan_only:
            logger.info(f"Edit {folder.plan} as you like, then run the same command with --resume for --plan-only.")
            return Result(folder, plan)

        cases = _prepare(dataset.cases, plan, cache or folder.cache, plan.fill_boxes)
        validation = _prepare(dataset.validation[: plan.max_validation_cases], plan, cache or folder.cache, False)
        if not any(len(case.anchors) for case in cases):
            raise InputError(
                "no training case has a mask, scribble or box. Points and image-level labels need one beside them"
            )
        keep_freed_memory()
        model = Run(state, cases, validation, folder, device, on_step).train()

        groups = {VALIDATION: dataset.validation, HELD_OUT: test}
        scores = {title: estimate(model, group) for title, group in groups.items() if group}
        for title, score in scores.items():
            logger.info(f"{title}: {score}; pooled mIoU {100 * score.miou:.1f}.")
        # Matplotlib takes a while to load, and a refused or finished run never needs it.
        from monai_semiweak.bundle.report import write_report

        write_report(
            folder.report, model, data=summary, history=state.history, scores=scores, cases=cases, validation=validation
        )
        state.finished = True
        state.save(folder.checkpoint)
        shutil.rmtree(folder.cache, ignore_errors=True)
        logger.info(f"Bundle: {folder.root}\nReport: {folder.report}")
        return Result(folder, model.plan, scores)


def _starting_point(folder: RunFolder, plan: Plan, dataset: Dataset, init: Path | None, resume: bool) -> Checkpoint:
    digest = hashlib.sha256(repr([(case.name, case.signature) for case in dataset.cases]).encode()).hexdigest()
    if not folder.checkpoint.is_file():
        if resume:
            logger.info("There is no checkpoint, so the run starts afresh from step 0.")
        return Checkpoint(plan, digest, inherited=_weights_that_fit(init, plan) if init else None)
    state = continued(Checkpoint.load(folder.checkpoint), plan)
    changed = " The data has changed since, and is read anew." if state.data != digest else ""
    logger.info(f"Resuming from step {state.position.step}.{changed}")
    state.data = digest
    return state


def _weights_that_fit(bundle: Path, plan: Plan) -> Weights:
    """All of a bundle's weights, but its head only for the same classes."""
    source = load_plan(bundle)
    if source.network.model_dump(exclude={"head"}) != plan.network.model_dump(exclude={"head"}):
        raise InputError(f"{bundle} has another network than the plan's, so --init cannot take its weights")
    same_head = (source.classes.names, source.network.head) == (plan.classes.names, plan.network.head)
    return {
        name: value
        for name, value in weights_of(load_network(bundle)).items()
        if same_head or not name.startswith("head.")
    }


def _set_aside(dataset: Dataset, test: Sequence[Case]) -> list[str]:
    groups = {"for validation": dataset.validation, "for the final score": test}
    return [f"Not trained on: {len(cases)} case(s) {purpose}." for purpose, cases in groups.items() if cases]


def _prepare(cases: Sequence[Case], plan: Plan, folder: Path, fill_boxes: bool) -> list[CachedCase]:
    prepare = partial(cache_case, preprocessing=plan.preprocessing, folder=folder, fill_boxes=fill_boxes)
    pool = ThreadPoolExecutor(min(torch.get_num_threads(), 4))
    try:
        return list(tqdm(pool.map(prepare, cases), "Preparing", len(cases), leave=False, disable=None))
    finally:
        pool.shutdown(cancel_futures=True)
