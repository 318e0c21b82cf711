"""What the `train.json` files of the thesis's bundles run."""

import math
import shutil
import tempfile
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from monai_semiweak.bundle.choices import Choices
from monai_semiweak.bundle.finished import Record
from monai_semiweak.bundle.protocol import Options, Protocol
from monai_semiweak.bundle.retraining import new_run_folder
from monai_semiweak.bundle.training import train
from monai_semiweak.data.classes_by_slice import survey
from monai_semiweak.data.dataset import Dataset
from monai_semiweak.data.phantoms import write_phantoms
from monai_semiweak.engine.hardware import choose_device
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.planning.presets import Preset
from monai_semiweak.engine.planning.recipes import check_method, stages_for
from monai_semiweak.engine.run_folder import RunFolder
from monai_semiweak.engine.training.folder_lock import check_available
from monai_semiweak.engine.training.forecast import forecast_hours
from monai_semiweak.engine.training.run import Result
from monai_semiweak.errors import InputError
from monai_semiweak.log import logger
from monai_semiweak.methods.options import options_of
from monai_semiweak.settings import merged

PHANTOM_NOTE = (
    "PHANTOMS ONLY: no --dataset_dir was given, so this is a short run on generated images. "
    "It shows that the bundle works. Its model and scores say nothing about real scans."
)
PHANTOM_CASES, PHANTOM_STEPS, SMALL_MINUTES = 16, 250, 4


class Experiment(Options):
    """One cell of one of the thesis's tables: split by patient, thin out the annotation, train, and test once.

    Attributes:
        preset: holds the thesis's settings.
        setting: `small` leaves the network, patches and schedule to the planner. It is the default on phantoms.
        max_epochs: for each stage of the thesis's setting, unless `steps` or `minutes` are given.
        batch_sizes: of the methods to which the thesis gave another than the preset's.
        changes: laid over the plan; see `Plan.changed`.
    """

    preset: str
    protocol: Protocol
    method: str
    setting: Literal["thesis", "small"] | None = None
    max_epochs: PositiveInt
    batch_sizes: dict[str, PositiveInt] = {}
    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    choices: Choices = Choices()
    changes: dict[str, Any] = {}
    output_dir: str | None = Field(None, min_length=1)
    resume: bool = False
    device: str | None = None

    @property
    def is_small(self) -> bool:
        return (self.setting or ("thesis" if self.protocol.dataset_dir else "small")) == "small"

    def run(self) -> Result:
        check_method(self.method)
        if self.max_epochs != Preset.named(self.preset).epochs and (self.is_small or self.steps or self.minutes):
            raise InputError("--epochs counts only in the thesis's setting, and without --steps or --minutes")
        data = self.protocol.folder()
        if self.resume and not self.output_dir:
            raise InputError("--resume needs the --output_dir of the run to go on with")
        out = RunFolder(Path(self.output_dir or new_run_folder(self.preset + ("" if data else "_phantoms"))))
        check_available(out, self.resume)
        if data:
            return self._train(data, out, kept_at=data)
        kept_at = out.private / "phantoms"
        with tempfile.TemporaryDirectory() as scratch:
            # The run's folder must be empty until training claims it.
            data = kept_at if kept_at.is_dir() else Path(scratch)
            if data != kept_at:
                write_phantoms(data, self.protocol.phantom, cases=PHANTOM_CASES)
            result = self._train(data, out, kept_at)
        logger.info(PHANTOM_NOTE)
        return result

    def _train(self, data: Path, out: RunFolder, kept_at: Path) -> Result:
        asked, before = self.protocol.model_dump(mode="json", exclude={"dataset_dir"}), Record.load(out)
        for name, value in asked.items():
            if before and before.protocol.get(name) != value:
                raise InputError(f"this run has {name} {before.protocol.get(name)}, not {value}; choose a new folder")
        dataset, test = self.protocol.split_up(data)
        seen = tuple(sorted({case.patient for case in (*dataset.cases, *dataset.validation)}))
        if before and before.seen != seen:
            raise InputError("this run began with other patients; give the same --dataset_dir, or choose a new folder")

        def on_plan(plan: Plan) -> None:
            if kept_at != data:
                shutil.copytree(data, kept_at)
            Record(dataset_dir=kept_at.resolve(), protocol=asked, seen=seen).save(out)
            self._forecast(plan)

        options: dict[str, Any] = {"steps": self.steps, "minutes": self.minutes} if before else self._settings(dataset)
        chosen = self.choices.options(self._usual_choices(), self.changes)
        options |= chosen | {"changes": merged(options.get("changes", {}), chosen["changes"])}
        options |= {"method": self.method, "seed": self.protocol.split, "resume": self.resume, "device": self.device}
        return train(self.protocol.annotate(dataset), out.root, test=test, on_plan=on_plan, **options)

    def _settings(self, dataset: Dataset) -> dict[str, Any]:
        """The options of `train` for a new run."""
        preset, real = Preset.named(self.preset), self.protocol.dataset_dir is not None
        changes = {} if real else {"note": PHANTOM_NOTE}
        budget = {"steps": self.steps, "minutes": self.minutes} if self.steps or self.minutes else None
        if self.is_small:
            flattening = {"preprocessing": {"flatten_axis": preset.plan["preprocessing"].get("flatten_axis")}}
            budget = budget or ({"minutes": SMALL_MINUTES} if real else {"steps": PHANTOM_STEPS})
            return budget | {"changes": merged(flattening, changes)}
        images = len(dataset.cases)
        if preset.slices_per_case:
            images = sum(len(case.slices[case.slicing_axis()]) for case in survey(dataset.cases))
        batch_size = self.batch_sizes.get(self.method, preset.plan["sampling"]["batch_size"])
        changes = merged({"sampling": {"batch_size": batch_size}}, changes)
        epoch = math.ceil(images / batch_size)
        steps = self.max_epochs * epoch * len(preset.methods(stages_for(self.method)))
        return (budget or {"steps": steps}) | {"preset": self.preset, "changes": changes}

    def _usual_choices(self) -> Choices:
        """Those that the setting makes by itself."""
        preset = Preset(plan={}) if self.is_small else Preset.named(self.preset)
        options = {method: options_of(method, preset.options.get(method, {})) for method in self.choices.method_options}
        network = {key: value for key, value in preset.plan.get("network", {}).items() if value is not None}
        return Choices(
            network={"_target_": network.pop("name"), **network} if network else None,
            method_options=options,
            dice_weight=preset.plan.get("dice_weight", Plan.model_fields["dice_weight"].default),
            transforms=(),
        )

    def _forecast(self, plan: Plan) -> None:
        if not plan.network.name.startswith("Thesis"):
            return
        device = choose_device(self.device)
        hours = forecast_hours(plan, device)
        if hours > 24 or (device.type == "cpu" and hours > 0.25):
            duration = f"{hours / 24:.0f} days" if hours > 48 else f"{hours:.1f} hours"
            logger.warning(
                f"The thesis's network will take about {duration} on this machine. To train a smaller one for "
                f"{SMALL_MINUTES} minutes, press Ctrl-C and add: --setting small"
            )
