"""Check the data, make a plan, and run it. Every door to training leads here."""

import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from monai_semiweak.data.checks import NOTHING_TO_START_FROM
from monai_semiweak.data.dataset import Case, Dataset
from monai_semiweak.data.layouts import open_dataset
from monai_semiweak.data.patches.cache import cache_cases
from monai_semiweak.engine.checkpoint import Checkpoint
from monai_semiweak.engine.evaluation.accuracy import Accuracy
from monai_semiweak.engine.evaluation.validation import Estimate, estimate
from monai_semiweak.engine.inference.encoding import with_features
from monai_semiweak.engine.inference.loading import load_plan
from monai_semiweak.engine.inference.notices import say_failures
from monai_semiweak.engine.inference.review.training_scans import TrainingScans
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.planning.amount import AnnotationAmount
from monai_semiweak.engine.planning.summary import describe
from monai_semiweak.engine.run_folder import RunFolder
from monai_semiweak.engine.training import distributed
from monai_semiweak.engine.training.clock import charge
from monai_semiweak.engine.training.encoders import encoder_for
from monai_semiweak.engine.training.folder_lock import check_available, hold_folder
from monai_semiweak.engine.training.folds import cross_validate
from monai_semiweak.engine.training.job import Job, prepare_job
from monai_semiweak.engine.training.request import Request
from monai_semiweak.engine.training.resuming import continued, starting_point
from monai_semiweak.engine.training.stage_inputs import follow
from monai_semiweak.engine.training.stages import Stages
from monai_semiweak.engine.training.trainer import Handler
from monai_semiweak.engine.weights import save_tensors, weights_of
from monai_semiweak.errors import InputError
from monai_semiweak.log import logger

VALIDATION, HELD_OUT = "Validation cases, which also chose the checkpoint", "Held-out cases"


@dataclass(frozen=True)
class Result:
    """`scores` are on cases that were not trained on, under `VALIDATION` and `HELD_OUT`. `accuracy` is the folds'."""

    folder: RunFolder
    plan: Plan
    scores: dict[str, Estimate] = field(default_factory=dict)

    @property
    def accuracy(self) -> Accuracy | None:
        return Accuracy.load(self.folder.root)


def train(
    data: Dataset | Path | str,
    out: Path | str,
    *,
    publish: Callable[[RunFolder, Plan], None],
    resume: bool = False,
    plan_only: bool = False,
    device: torch.device | str | None = None,
    test: Sequence[Case] = (),
    cache: Path | None = None,
    on_plan: Callable[[Plan], None] | None = None,
    on_step: Callable[[float], None] | None = None,
    handlers: Sequence[Handler] = (),
    **options: Any,
) -> Result:
    """Train a bundle in `out`. `options` are those of `Request`, such as `method`, `minutes`, `steps` and `seed`.

    Under `torchrun` every process calls this. The first one's arguments count, and all get its result.

    Args:
        publish: writes the plan and the bundle's other files, before training and after it.
        test: cases to score once, at the end.
        cache: a folder for preprocessed cases that outlives the run. By default they are deleted when it finishes.
        on_plan: hears the plan before it is run.
        on_step: hears the share of the budget that is spent, a fold's during a fold, and may raise to stop the run.
        handlers: MONAI handlers, attached to each stage's engine.
    """
    device = distributed.join(device)
    if distributed.rank():
        return follow(device)

    request, folder = Request.parse(options, "train"), RunFolder(Path(out))
    request.check()
    check_available(folder, resume)
    plan = request.stored_plan(folder.plan if resume and folder.plan.is_file() else None)
    if plan and (result := _finished(folder, plan)):
        return distributed.share(result)

    dataset = data if isinstance(data, Dataset) else open_dataset(Path(data))
    job = prepare_job(dataset, test, request, plan, device, folder if resume else None)
    start = time.monotonic()
    job = replace(job, encoder=encoder_for(job.plan, job.dataset.cases, request, folder, device))
    encoding = time.monotonic() - start
    with hold_folder(folder, resume):
        _announce(job, device)
        if on_plan:
            on_plan(job.plan)
        state = starting_point(folder, job, resume)
        if job.encoder:
            save_tensors(weights_of(job.encoder, torch.float16), folder.encoder)
            charge(state.position, encoding)
        if job.outlining:
            job.outlining.save(folder)
            charge(state.position, job.outlining.seconds)
        if request.init:
            state.save(folder.checkpoint)  # So that resuming does not depend on the other bundle.
        publish(folder, job.plan)
        if plan_only:
            logger.info(f"Edit {folder.plan} as you like, then run the same command with --resume for --plan-only.")
        stages = partial(Stages, device=device, on_step=on_step, handlers=handlers, outlining=job.outlining)
        result = Result(folder, job.plan) if plan_only else _run(job, state, folder, device, cache, publish, stages)
    return distributed.share(result)


def _finished(folder: RunFolder, plan: Plan) -> Result | None:
    """The result of a run that has nothing left to do under this plan."""
    if not (folder.checkpoint.is_file() and folder.weights.is_file()):
        return None
    state = continued(Checkpoint.load(folder.checkpoint), plan)
    if not state.finished:
        return None
    logger.info(f"The run in {folder.root} is finished, and was left alone. A larger budget would extend it.")
    say_failures(plan)
    return Result(folder, load_plan(folder.root), {title: Estimate(**score) for title, score in state.scores.items()})


def _announce(job: Job, device: torch.device) -> None:
    logger.info("\n".join(filter(None, [job.plan.note, job.summary])))
    logger.info("\n".join(f"{name + ':':11}{line}" for name, line in describe(job.plan, device, job.in_pixels).items()))
    if distributed.processes() > 1:
        logger.info(f"Each of {distributed.processes()} processes draws such a batch.")


def _run(
    job: Job,
    state: Checkpoint,
    folder: RunFolder,
    device: torch.device,
    cache: Path | None,
    publish: Callable[[RunFolder, Plan], None],
    stages: Callable[..., Stages],
) -> Result:
    plan, cache = job.plan, (cache or folder.cache).absolute()
    preprocessing, start = with_features(plan.preprocessing, job.encoder), time.monotonic()
    cases = cache_cases(job.training, preprocessing, cache, fill_boxes=plan.fill_boxes)
    if not any(case.stored.anchors for case in cases):
        raise InputError(NOTHING_TO_START_FROM)
    validation = cache_cases(job.dataset.validation[: plan.max_validation_cases], preprocessing, cache)
    if job.encoder:
        charge(state.position, time.monotonic() - start)
    accuracy, worst = cross_validate(job, state, cases, folder, device, stages) if plan.folds else (None, [])
    model = stages(state, cases, validation, folder).train()
    model.encoder = job.encoder
    (folder.root / Accuracy.PATH).unlink(missing_ok=True)
    scans = TrainingScans.of([case.traits for case in job.fingerprints.values()])
    for found in filter(None, (scans, AnnotationAmount.of(job.dataset, job.fingerprints), accuracy)):
        found.save(folder.root)
    publish(folder, model.plan)

    groups = {VALIDATION: job.dataset.validation, HELD_OUT: job.test}
    scores = {title: estimate(model, group) for title, group in groups.items() if group}
    for title, score in scores.items():
        logger.info(f"{title}: {score}.")
    if accuracy:
        logger.info("\n  ".join(accuracy.lines))
    elif not scores:
        logger.info("The accuracy was not measured. For an estimate, train with --folds 3.")
    # Matplotlib takes a while to load, and a refused or finished run never needs it.
    from monai_semiweak.engine.training.report import write_report

    write_report(folder.report, model, job, history=state.history, scores=scores, accuracy=accuracy, worst=worst)
    shutil.rmtree(folder.cache, ignore_errors=True)
    state.finished, state.scores = True, {title: asdict(score) for title, score in scores.items()}
    state.save(folder.checkpoint)
    logger.info(f"Bundle: {folder.root}\nReport: {folder.report}")
    say_failures(model.plan)
    return Result(folder, model.plan, scores)
