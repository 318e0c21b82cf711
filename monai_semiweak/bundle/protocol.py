"""The data of one of the thesis's experiments: which vendor or cell, which split, and what stays annotated."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from monai_semiweak.data.dataset import Case, Dataset
from monai_semiweak.data.layouts import open_dataset, parts_of
from monai_semiweak.data.simulate import Recipe, simulate, weak_kinds
from monai_semiweak.data.splits import split_by_patient
from monai_semiweak.errors import InputError
from monai_semiweak.log import logger
from monai_semiweak.settings import Settings


class Options(Settings, coerce_numbers_to_str=True):
    @classmethod
    def configured(cls, **options: Any) -> Self:
        """For a config's `_target_`: a wrong option gets one clear message."""
        return cls.parse(options, "the bundle's options")


class Protocol(Options):
    """
    Attributes:
        part: a vendor of RETOUCH or a cell of OpenOrganelle. By default the thesis's main one, of those that are there.
        phantom: the kind to generate when there is no `dataset_dir`.
        validation, test: numbers or shares of the patients.
        split: seeds the split, the annotation and the weights.
        slices, acr, strongest, weak: see `Recipe`. `slices` may be `all`, and `weak` may be `mixed`.
    """

    dataset_dir: str | None = Field(None, min_length=1)
    part: str | None = None
    phantom: str
    validation: int | float
    test: int | float
    split: int = Field(0, ge=0)
    slices: PositiveInt | Literal["all"] | None = None
    acr: float | None = None
    strongest: str = "mask"
    weak: tuple[str, ...] = ()

    @field_validator("weak", mode="before")
    @classmethod
    def _one_or_several(cls, weak: Any) -> Any:
        kinds = weak_kinds(" ".join(map(str, weak)) if isinstance(weak, list | tuple) else str(weak))
        return () if kinds == ("unlabelled",) else kinds

    @model_validator(mode="after")
    def _possible(self) -> Self:
        _ = self.recipe  # refuses a wrong kind or budget before any image is read
        return self

    @property
    def recipe(self) -> Recipe | None:
        """None where the annotation stays as it is."""
        slices, acr = (None, 1) if self.slices == "all" else (self.slices, self.acr)
        recipe = Recipe(slices=slices, acr=acr, strongest=self.strongest, weak=self.weak, seed=self.split)
        return None if (acr, self.strongest) == (1, "mask") else recipe

    def folder(self) -> Path | None:
        """The chosen vendor's or cell's, if the data has any."""
        if self.dataset_dir is None:
            if self.part:
                raise InputError(f"give the download that holds {self.part} with --dataset_dir")
            return None
        folder = Path(self.dataset_dir).expanduser()
        if not folder.exists():
            raise InputError(f"--dataset_dir {folder} does not exist. Check the path.")
        parts = parts_of(folder)
        chosen = self.part.lower().removeprefix("jrc_") if self.part else next(iter(parts), None)
        if chosen is None:
            return folder
        if chosen not in parts:
            raise InputError(f"{folder} holds {', '.join(parts) or 'no vendors or cells'}, not {self.part}")
        logger.info(f"Using {chosen}, from {parts[chosen]}.")
        return parts[chosen]

    def split_up(self, folder: Path) -> tuple[Dataset, tuple[Case, ...]]:
        """The training and validation cases, still wholly annotated, and the test cases."""
        return split_by_patient(open_dataset(folder), validation=self.validation, test=self.test, seed=self.split)

    def annotate(self, dataset: Dataset) -> Dataset:
        return simulate(dataset, self.recipe) if self.recipe else dataset
