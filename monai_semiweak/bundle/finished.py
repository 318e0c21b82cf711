"""What the thesis's bundles do with a finished run, since they have no weights of their own."""

from pathlib import Path
from typing import Any, Literal

import torch

from monai_semiweak.atomic import write_text
from monai_semiweak.data.classes_by_slice import survey
from monai_semiweak.data.layouts import open_dataset, scans_in
from monai_semiweak.engine.evaluation.validation import Estimate, estimate
from monai_semiweak.engine.inference.loading import load_model
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.engine.run_folder import RunFolder
from monai_semiweak.errors import InputError
from monai_semiweak.log import logger
from monai_semiweak.settings import Settings


class Record(Settings):
    """What an experiment ran on. `seen` are the patients that it trained on or chose its checkpoint with."""

    version: Literal[1] = 1
    dataset_dir: Path
    protocol: dict[str, Any]
    seen: tuple[str, ...]

    @staticmethod
    def path(folder: RunFolder) -> Path:
        return folder.private / "experiment.json"

    @classmethod
    def load(cls, folder: RunFolder) -> "Record | None":
        return cls.parse(cls.path(folder).read_bytes(), cls.path(folder)) if cls.path(folder).is_file() else None

    def save(self, folder: RunFolder) -> None:
        write_text(self.path(folder), self.model_dump_json(indent=2) + "\n")


def model_of(run_dir: str | None, device: torch.device | str | None) -> Model | None:
    """None without a run, because MONAI builds a config's parts to check that they are there."""
    return None if run_dir is None else load_model(str(run_dir), device)


def require_run(run_dir: str | None, **paths: str | None) -> None:
    if run_dir is None:
        raise InputError("this bundle ships no weights. Run its train.json, and name the result with --run_dir")
    for name, path in paths.items():
        if path in (None, ""):
            raise InputError(f"give the images to segment with --{name}")


def scans_to_segment(model: Model | None, dataset_dir: str | None) -> dict[str, tuple[Path, ...]]:
    return scans_in(Path(str(dataset_dir)), len(model.plan.channels)) if model and dataset_dir is not None else {}


def score_run(run_dir: str | None, dataset_dir: str | None, device: str | None) -> Estimate:
    """Score the patients that the run never saw: by default its test split, or else those of other data."""
    require_run(run_dir)
    model, record = load_model(str(run_dir), device), Record.load(RunFolder(Path(str(run_dir))))
    if record is None:
        raise InputError(
            f"{run_dir} does not say which patients it was trained on. "
            "Score it with `semiweak predict` and `semiweak evaluate`"
        )
    folder = record.dataset_dir if dataset_dir is None else Path(str(dataset_dir))
    dataset, classes = open_dataset(folder), model.plan.classes
    if dataset.classes != classes:
        raise InputError(f"the run has the classes {classes.names}, but {folder} has {dataset.classes.names}")
    unseen = [case for case in (*dataset.cases, *dataset.validation) if case.patient not in record.seen]
    unseen = [case for case, held in zip(unseen, survey(unseen)) if held.slices[0][:, :-1].any()]
    if not unseen:
        raise InputError(f"{folder} has no annotated patient that the run has not seen")
    score = estimate(model, unseen)
    names = (classes.names[label] for label in classes.foreground)
    lines = [f"  {name}: Dice {100 * dice:.1f}" for name, dice in zip(names, score.class_dice)]
    headline = f"Patients that the run never saw: {score}; pooled mIoU {100 * score.miou:.1f}."
    logger.info("\n".join(filter(None, [model.plan.note, headline, *lines])))
    return score
