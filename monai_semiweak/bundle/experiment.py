"""What the bundles' `train.json` files run."""

import tempfile
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from monai_semiweak.bundle.claim import check_available
from monai_semiweak.bundle.training import Result, train
from monai_semiweak.data.budgets import with_slice_budget
from monai_semiweak.data.layouts import open_dataset
from monai_semiweak.data.phantoms import write_phantoms
from monai_semiweak.data.splits import split_by_patient
from monai_semiweak.engine.folder import RunFolder
from monai_semiweak.engine.forecast import forecast_hours
from monai_semiweak.engine.hardware import choose_device
from monai_semiweak.engine.plan import Plan, Settings
from monai_semiweak.engine.recipes import check_method
from monai_semiweak.errors import InputError
from monai_semiweak.log import logger

PHANTOM_NOTE = (
    "PHANTOMS ONLY: no --dataset_dir was given, so this is a short run on generated images. "
    "It shows that the bundle works. Its model and scores say nothing about real scans."
)
PHANTOM_CASES, PHANTOM_STEPS, SMALL_MINUTES = 16, 400, 4


class Experiment(Settings, coerce_numbers_to_str=True):
    """One cell of one of the thesis's tables: split by patient, thin out the annotation, train, and test once.

    Attributes:
        name: of the preset that holds the thesis's settings.
        phantom: the kind to generate when there is no data.
        validation, test: shares of the patients.
        slices: how many stay annotated, or `all` for the annotation as it is.
        split: seeds the split, the slices and the weights.
        setting: `small` leaves the network, patches and schedule to the planner.
    """

    name: str
    phantom: str
    validation: float
    test: float
    dataset_dir: str | None = Field(None, min_length=1)
    output_dir: str | None = Field(None, min_length=1)
    method: str
    slices: PositiveInt | Literal["all"]
    split: int = Field(0, ge=0)
    setting: Literal["thesis", "small"] = "thesis"
    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    resume: bool = False
    device: str | None = None
    changes: dict[str, Any] = {}

    def run(self) -> Result:
        check_method(self.method)
        if self.resume and not self.output_dir:
            raise InputError("--resume needs the --output_dir of the run to go on with")
        out = Path(self.output_dir or new_run_folder(self.name + ("" if self.dataset_dir else "_phantoms")))
        check_available(RunFolder(out), self.resume)
        budget = {"steps": self.steps, "minutes": self.minutes} if self.steps or self.minutes else {}
        if not self.dataset_dir:
            logger.info(PHANTOM_NOTE)
            with tempfile.TemporaryDirectory() as scratch:
                data = write_phantoms(Path(scratch) / "phantoms", self.phantom, cases=PHANTOM_CASES)
                options = (budget or {"steps": PHANTOM_STEPS}) | {"changes": self.changes | {"note": PHANTOM_NOTE}}
                result = self._train(data, out, **options)
            logger.info(PHANTOM_NOTE)
            return result
        if self.setting == "small":
            return self._train(
                Path(self.dataset_dir), out, changes=self.changes, **budget or {"minutes": SMALL_MINUTES}
            )
        return self._train(
            Path(self.dataset_dir), out, changes=self.changes, preset=self.name, on_plan=self._forecast, **budget
        )

    def _train(self, data: Path, out: Path, **options: Any) -> Result:
        dataset, test = split_by_patient(
            open_dataset(data), validation=self.validation, test=self.test, seed=self.split
        )
        if self.slices != "all":
            dataset = with_slice_budget(dataset, self.slices, seed=self.split)
        asked = {"method": self.method, "seed": self.split, "resume": self.resume, "device": self.device}
        return train(dataset, out, test=test, **asked | options)

    def _forecast(self, plan: Plan) -> None:
        device = choose_device(self.device)
        hours = forecast_hours(plan, device)
        if hours > 24 or (device.type == "cpu" and hours > 0.25):
            duration = f"{hours / 24:.0f} days" if hours > 48 else f"{hours:.1f} hours"
            logger.warning(
                f"The thesis's network will take about {duration} on this machine. To finish in {SMALL_MINUTES} "
                "minutes with a smaller one, press Ctrl-C and add: --setting small"
            )


def run_experiment(**options: Any) -> Result:
    return Experiment.parse(options, "the bundle's options").run()


def retrain(bundle: str, dataset_dir: str | None, output_dir: str | None, *, resume: bool, **options: Any) -> Result:
    """Run a bundle's own plan: into a new folder, or with `resume`, on from where it stopped."""
    if not dataset_dir:
        raise InputError("give the data to train on with --dataset_dir")
    out = output_dir or (bundle if resume else new_run_folder(Path(bundle).resolve().name))
    return train(str(dataset_dir), str(out), plan=RunFolder(Path(bundle)).plan, resume=resume, **options)


def new_run_folder(name: str) -> str:
    return f"runs/{name}_{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"[:-3]
