"""A study file: what to compare, on which budgets and splits, and how to score it."""

from __future__ import annotations

from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, field_validator, model_validator

from monai_semiweak.annotations import Kind
from monai_semiweak.data.manifest.document import read_document
from monai_semiweak.data.simulate import Recipe, weak_kinds
from monai_semiweak.engine.planning.presets import Preset
from monai_semiweak.errors import InputError
from monai_semiweak.methods import METHODS, Method
from monai_semiweak.methods.options import options_of
from monai_semiweak.settings import Settings

VERSION = 1
NO_MIX = "unlabelled"
# The study decides these itself.
RESERVED = {"method", "stages", "budget", "seed", "validation_share", "holdout_share", "classes", "channels"}

T = TypeVar("T")
Start = Literal["supervised", "scratch"]


def _listed(value: Any) -> Any:
    """`3` and `3, 6` mean the same as `[3]` and `[3, 6]`."""
    return value if isinstance(value, list | tuple) else value.split(", ") if isinstance(value, str) else [value]


Several = Annotated[tuple[T, ...], BeforeValidator(_listed)]


class Row(Settings, coerce_numbers_to_str=True):
    """A method as the tables list it: once for each of its mixes.

    Attributes:
        changes: laid over its plan. They leave the shared start alone.
        length: how long it trains, as a multiple of the study's steps.
    """

    method: str
    name: str = ""
    options: dict[str, Any] = {}
    changes: dict[str, Any] = {}
    mixes: Several[str] = ()
    start: Start | None = None
    length: PositiveFloat = 1.0

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, content: Any) -> Any:
        return {"method": content} if isinstance(content, str) else content

    @model_validator(mode="after")
    def _valid(self) -> Self:
        if self.method == "auto" and (self.options or self.start == "supervised"):
            raise ValueError("auto plans its own stages, so it takes no options and no start")
        _ = self.typed_options
        return self

    @property
    def last_method(self) -> type[Method]:
        return METHODS["self_training" if self.method == "auto" else self.method]

    @property
    def label(self) -> str:
        options = ", ".join(f"{name} {value}" for name, value in self.typed_options.items())
        return self.name or (f"{self.method} ({options})" if options else self.method)

    @cached_property
    def typed_options(self) -> dict[str, Any]:
        """The options in the types that the method declares; a file gives them as text."""
        typed = {} if self.method == "auto" else options_of(self.method, self.options)
        return {name: typed[name] for name in self.options}


class Study(Settings, coerce_numbers_to_str=True):
    """The keys of a study file; docs/studies.md explains each. `name` is that of the folder for its results."""

    version: int
    name: str = Field("study", pattern=r"^[^/\\]*[^/\\.][^/\\]*$")
    title: str = ""
    data: Path | None = None
    datasets: Several[str] = ()
    splits: PositiveInt | dict[str, PositiveInt]
    validation: int | float = 0.2
    test: int | float = 0.2

    slices: Several[PositiveInt | Literal["all"]] = ()
    cases: Several[PositiveInt | Literal["all"]] = ()
    acr: Several[PositiveFloat] = ()
    strongest: str = "mask"
    mixes: Several[str] = Field((NO_MIX,), min_length=1)
    in_3d: bool = False
    axis: Literal["i", "j", "k"] | None = None

    methods: Several[Row] = Field(min_length=1)
    preset: str | None = None
    dims: Annotated[Literal[2, 3], BeforeValidator(int)] | None = None
    sized_for: Literal["cpu"] | None = None
    steps: int | None = Field(None, ge=2)
    start: Start | None = None
    changes: dict[str, Any] = {}

    metric: Literal["dice", "pooled_dice", "miou"] = "dice"
    score_on: Literal["test", "validation"] = "test"
    baseline: str | None = None
    minutes: dict[Literal["mask", "scribble", "box", "point", "image"], PositiveFloat] = {}

    @classmethod
    def load(cls, path: Path) -> Study:
        given = {key: value for key, value in read_document(path).items() if value is not None}
        study = cls.parse({"name": path.stem} | given, path)
        return study.model_copy(update={"data": study.data and path.parent / study.data.expanduser()})

    @field_validator("version")
    @classmethod
    def _readable(cls, version: int) -> int:
        if version != VERSION:
            raise ValueError(f"is {version}, but this monai_semiweak reads version {VERSION}")
        return version

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(map(bool, (self.slices, self.cases, self.acr))) != 1:
            raise ValueError("give the budgets as one of slices, cases and acr")
        if not ((self.settings and self.settings.epochs) or self.steps):
            raise ValueError("give the steps of each run, or a preset that has them")
        if isinstance(self.splits, dict) and (not self.splits or set(self.splits) != set(self.datasets)):
            raise ValueError("give splits as one number, or one for each of the datasets")
        if not getattr(self, self.score_on):
            raise ValueError(f"{self.score_on} is 0, which leaves no patient to score on")
        named = [f"{row.label} with {mix}" for row, mix in self.lines] + [f"the budget {one}" for one in self.budgets]
        named += self.datasets
        if repeated := [name for name, count in Counter(named).items() if count > 1]:
            raise ValueError(f"{repeated[0]} is listed twice. Keep one, or give each method its own name")
        if self.baseline not in (None, *(row.label for row in self.methods)):
            raise ValueError(f"the baseline {self.baseline!r} is not the name of one of the methods")
        for row, mix in self.lines:
            self._check_line(row, mix)
        return self

    def _check_line(self, row: Row, mix: str) -> None:
        if reserved := sorted(RESERVED & {*self.changes, *row.changes}):
            raise ValueError(f"changes cannot set {reserved[0]}, which the study decides")
        if row.method != "auto" and row.last_method.offline_labels and row.start == "scratch":
            raise ValueError(f"{row.method} learns from the supervised start, so it cannot start from scratch")
        kinds = {kind for budget in self.budgets for kind in self.recipe(budget, mix, 0).weak} | {self.strongest}
        if self.minutes and (untimed := sorted(kinds - {*self.minutes, NO_MIX})):
            raise ValueError(f"minutes has no time for the kind {untimed[0]}")

    @cached_property
    def settings(self) -> Preset | None:
        return Preset.named(self.preset) if self.preset else None

    @property
    def unit(self) -> str:
        return "slices" if self.slices else "cases" if self.cases else "acr"

    @property
    def budgets(self) -> tuple[float | str, ...]:
        return getattr(self, self.unit)

    @property
    def lines(self) -> list[tuple[Row, str]]:
        """Each method with each of its mixes. One that cannot use weak annotation gets none unless it asks."""

        def mixes(row: Row) -> tuple[str, ...]:
            return row.mixes or ((NO_MIX,) if row.last_method.kinds <= {Kind.MASK, Kind.UNLABELLED} else self.mixes)

        return [(row, mix) for row in self.methods for mix in mixes(row)]

    def shares_start(self, row: Row) -> bool:
        if row.method == "auto":
            return False
        method = row.last_method
        if row.start or method.offline_labels:
            return row.start != "scratch"
        usual = self.start == "supervised" if self.start else not self.settings or self.settings.warm_start
        return usual and method.warm_start

    def recipe(self, budget: float | str, mix: str, split: int) -> Recipe:
        """Equal annotation gives an equal recipe, so that its run is made once."""
        if not (weak := weak_kinds(mix)):
            raise InputError(f"a mix needs a kind of annotation, or the word {NO_MIX}")
        amount: dict[str, Any] = {"acr": 1.0} if budget == "all" else {self.unit: budget}
        return Recipe(
            **amount,
            strongest=self.strongest,
            weak=() if amount == {"acr": 1} or weak == (NO_MIX,) else weak,
            in_3d=self.in_3d,
            axis="ijk".index(self.axis) if self.axis else None,
            seed=split,
        )
