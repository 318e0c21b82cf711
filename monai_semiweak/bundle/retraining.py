"""What a run's own `train.json` runs."""

from datetime import datetime
from pathlib import Path
from typing import Any

from monai_semiweak.bundle.choices import Choices
from monai_semiweak.bundle.training import train
from monai_semiweak.engine.inference.loading import load_plan
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.run_folder import RunFolder
from monai_semiweak.engine.training.run import Result
from monai_semiweak.errors import InputError
from monai_semiweak.log import logger


def retrain(
    bundle: str,
    dataset_dir: str | None,
    output_dir: str | None,
    *,
    resume: bool,
    choices: Choices = Choices(),  # noqa: B008 - it is frozen
    changes: dict[str, Any] | None = None,
    **options: Any,
) -> Result:
    """Run a bundle's own plan: into a new folder, or with `resume`, on from where it stopped."""
    if not dataset_dir:
        raise InputError("give the data to train on with --dataset_dir")
    out, plan = output_dir or (bundle if resume else new_run_folder(Path(bundle).resolve().name)), load_plan(bundle)
    options |= choices.options(Choices.of(plan), changes or {})
    if (dims := options.get("network", {}).get("spatial_dims", plan.spatial_dims)) == plan.spatial_dims:
        return train(str(dataset_dir), str(out), plan=RunFolder(Path(bundle)).plan, resume=resume, **options)
    logger.info(f"The bundle's plan is {plan.spatial_dims}D and the network {dims}D, so a new plan is made.")
    return train(str(dataset_dir), str(out), resume=resume, **_asked_for(plan, options))


def _asked_for(plan: Plan, options: dict[str, Any]) -> dict[str, Any]:
    """The options of `train` that the plan was made with, under those that are given."""
    budget = {} if options.get("steps") or options.get("minutes") else plan.budget.model_dump()
    shares = {"validation": plan.validation_share, "holdout": plan.holdout_share}
    given = {name: value for name, value in options.items() if value is not None}
    return budget | shares | {"method": plan.method, "seed": plan.seed} | given


def new_run_folder(name: str) -> str:
    return f"runs/{name}_{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"[:-3]
