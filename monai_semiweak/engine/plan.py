"""The plan: everything that a run does, as data that a user can read and edit. It holds no code and no paths."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from monai_semiweak import networks
from monai_semiweak.atomic import write_text
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.patches.cache import Filled
from monai_semiweak.data.patches.preprocessing import Preprocessing
from monai_semiweak.data.patches.sampler import Sampling
from monai_semiweak.errors import InputError
from monai_semiweak.methods import METHODS, Setup
from monai_semiweak.transforms.spatial import fixed_turns
from monai_semiweak.transforms.views import Strong


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, content: Mapping[str, Any] | bytes, source: object = "the plan") -> Self:
        try:
            if isinstance(content, bytes):
                return cls.model_validate_json(content.decode("utf-8-sig", "replace"))
            return cls.model_validate(content)
        except ValidationError as error:
            problems = (".".join(map(str, found["loc"])) + " " + found["msg"] for found in error.errors())
            raise InputError(f"{source}: " + "; ".join(problems).replace(" Value error,", "").strip()) from None


class Budget(Settings):
    """For all stages together."""

    steps: PositiveInt | None = None
    minutes: PositiveFloat | None = None

    @model_validator(mode="after")
    def _one_of_them(self) -> Self:
        if (self.steps is None) == (self.minutes is None):
            raise ValueError("give either steps or minutes")
        return self

    @property
    def total(self) -> float:
        """In steps or seconds."""
        return self.steps or 60 * (self.minutes or 0)

    def __str__(self) -> str:
        return f"{self.steps:,} steps" if self.steps else f"{self.minutes:g} min"


class Network(Settings):
    name: Literal["LightUNet", "ThesisUNet2D", "ThesisUNet3D"] = "LightUNet"
    channels: tuple[PositiveInt, ...]
    strides: tuple[tuple[PositiveInt, ...], ...] | None = None
    head: Literal["linear", "hidden", "prototypes"] = "linear"
    # Of the head `prototypes`, on the thesis's networks.
    prototypes_per_class: PositiveInt | None = None
    temperature: PositiveFloat | None = None

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.name == "LightUNet" and (self.prototypes_per_class or self.temperature):
            raise ValueError("only the thesis's networks take prototypes_per_class and temperature")
        return self


class Optimiser(Settings):
    """`polynomial` warms up and decays to zero within each stage. `step` drops tenfold for the last fifth.

    Under `muon`, `adamw_factor` multiplies the rate of all that is no wide kernel. The others have one rate.
    """

    name: Literal["muon", "adamw", "sgd"] = "muon"
    learning_rate: PositiveFloat = 3e-3
    weight_decay: float = Field(default=0.1, ge=0)
    schedule: Literal["polynomial", "cosine", "constant", "step"] = "polynomial"
    adamw_factor: PositiveFloat = 1.0


class Stage(Settings):
    """A method, its share of the budget, and whether it goes on from the previous stage's weights."""

    method: str
    share: PositiveFloat = 1.0
    start: Literal["previous", "scratch"] = "previous"
    options: dict[str, Any] = {}

    @model_validator(mode="after")
    def _known(self) -> Self:
        if self.method not in METHODS:
            raise ValueError(f"unknown method {self.method!r}; choose from auto, {', '.join(METHODS)}")
        known = list(inspect.signature(METHODS[self.method]).parameters)[2:]
        if unknown := sorted(set(self.options) - set(known)):
            raise ValueError(f"{self.method} has no option {unknown[0]!r}; it has {', '.join(known) or 'none'}")
        return self


class Inference(Settings):
    """
    Attributes:
        window: the largest part of a scan that the network sees at once.
        mirror_axes: predictions are averaged with those of the scan mirrored along each of these.
        turns: and with those of this many views of it, turned and scaled a little.
        teacher_turns: the same, when the training cases are model-labelled between stages.
        neighbour_weight: a 2D network's probabilities take this share from the slice on either side.
            A structure that it is sure of stays as it is.
        one_piece: the classes whose stray pieces are removed from predictions.
        find_one_piece: whether stray pieces that look like mistakes are removed from the labels between stages.
            Training then empties `one_piece`, which version 1 filled by itself.
    """

    window: tuple[PositiveInt, ...]
    overlap: float = Field(default=0.25, ge=0, lt=1)
    mirror_axes: tuple[int, ...] = ()
    turns: int = Field(default=0, ge=0, le=32)
    teacher_turns: int = Field(default=0, ge=0, le=32)
    neighbour_weight: float = Field(default=0, ge=0, lt=0.5)
    one_piece: tuple[int, ...] = ()
    find_one_piece: bool = True

    @property
    def views(self) -> int:
        return 1 + len(self.mirror_axes) + self.turns


class Plan(Settings):
    """
    Attributes:
        note: shown at the top of the model's card and report.
        method: what was asked for. `stages` is what runs.
        validation_share, holdout_share: of the annotated patients, kept to choose a checkpoint and to give a score.
        background_bias: what a new network adds to the logit of the first class, so that structures need evidence.
        class_balance: how much more a rare class's voxels weigh, from 0 (no more) to 1 (as much as the largest's).
        fill_boxes: whether boxes count as coarse masks, or the classes whose boxes do because they have nothing better.
        validations: how often in each stage the validation cases are scored, if there are any.
        max_validation_cases: keeps validation from eating a short budget.
        failures: what went wrong in training, which writes it here so that it travels with the model.
    """

    version: Literal[2] = 2
    classes: Classes
    channels: tuple[str, ...]
    note: str = ""
    method: str
    seed: int = Field(default=0, ge=0)
    validation_share: float = Field(default=0, ge=0, lt=1)
    holdout_share: float = Field(default=0, ge=0, lt=1)
    budget: Budget
    stages: tuple[Stage, ...] = Field(min_length=1)
    preprocessing: Preprocessing
    sampling: Sampling
    strong: Strong = Strong()
    network: Network
    optimiser: Optimiser = Optimiser()
    dice_weight: float = Field(default=1.0, ge=0)
    class_balance: float = Field(default=0, ge=0, le=1)
    background_bias: float = 0.0
    fill_boxes: Filled = False
    validations: PositiveInt = 2
    max_validation_cases: PositiveInt | None = None
    inference: Inference
    failures: tuple[str, ...] = ()

    @field_validator("version", mode="before")
    @classmethod
    def _upgrade(cls, version: Any) -> Any:
        """Version 2 added settings whose defaults do what version 1 did."""
        return 2 if version == 1 else version

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if METHODS[self.stages[0].method].offline_labels:
            raise ValueError(f"{self.stages[0].method} needs an earlier stage to learn from")
        if self.budget.steps and self.budget.steps < len(self.stages):
            raise ValueError(f"{len(self.stages)} stages need at least as many steps")
        if any(len(sizes) != self.spatial_dims for sizes in (self.inference.window, *(self.network.strides or ()))):
            raise ValueError(f"the window and the strides need {self.spatial_dims} sizes each, like the patch")
        if self.network.name == "LightUNet" and len(self.network.strides or ()) != len(self.network.channels) - 1:
            raise ValueError("the network needs one more entry in channels than in strides")
        for sizes in (self.sampling.patch, self.inference.window):
            if any(size % unit for size, unit in zip(sizes, self.size_unit)):
                raise ValueError(f"the patch and the window must be multiples of {self.size_unit}, not {sizes}")
        mirrored = (*self.inference.mirror_axes, *self.sampling.geometry.mirror_axes, *self.strong.flip_axes)
        if not set(mirrored) <= set(range(self.spatial_dims)):
            raise ValueError(f"axes to mirror are numbered from 0 to {self.spatial_dims - 1}")
        return self

    @classmethod
    def load(cls, path: Path) -> Plan:
        return cls.parse(path.read_bytes(), path)

    def save(self, path: Path) -> None:
        write_text(path, self.model_dump_json(indent=2) + "\n")

    def changed(self, changes: Mapping[str, Any]) -> Plan:
        """A checked copy. Nested settings are merged, so `{"sampling": {"batch_size": 4}}` changes only that."""
        return self.parse(merged(self.model_dump(), changes))

    @property
    def spatial_dims(self) -> int:
        return len(self.sampling.patch)

    @property
    def size_unit(self) -> tuple[int, ...]:
        """What the network's input sizes must be multiples of."""
        unit = [1] * self.spatial_dims
        for stride in self.network.strides or ():
            unit = [size * step for size, step in zip(unit, stride)]
        return tuple(unit)

    @property
    def for_teaching(self) -> Plan:
        return self.changed({"inference": {"turns": self.inference.teacher_turns}})

    @property
    def setup(self) -> Setup:
        classes, patch = self.classes, self.sampling.patch
        return Setup(len(classes), patch, classes.background, self.dice_weight, self.strong, self.class_balance)

    @property
    def network_arguments(self) -> dict[str, Any]:
        sizes = {
            "spatial_dims": self.spatial_dims,
            "in_channels": len(self.channels),
            "out_channels": len(self.classes),
        }
        return sizes | self.network.model_dump(mode="json", exclude={"name"}, exclude_none=True)

    @property
    def inferer_arguments(self) -> dict[str, Any]:
        """Those of `VolumeInferer`."""
        spacing = [value or 1.0 for value in self.preprocessing.spacing[-self.spatial_dims :]]
        turns = fixed_turns(self.inference.turns, self.sampling.geometry, spacing)
        return self.inference.model_dump(mode="json", include={"window", "overlap", "mirror_axes"}) | {
            "num_classes": len(self.classes),
            "size_unit": list(self.size_unit) if max(self.size_unit) > 1 else None,
            "turns": [turn.tolist() for turn in turns],
            "neighbour_weight": self.inference.neighbour_weight if self.spatial_dims == 2 else 0,
        }

    def build_network(self) -> networks.Segmenter:
        network = getattr(networks, self.network.name)(**self.network_arguments)
        if self.network.head != "prototypes":  # which has no bias
            *_, bias = network.head.parameters()
            bias.data[0] += self.background_bias
        return network


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    def merge(key: str, value: Any) -> Any:
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping) and key != "budget"
        return merged(base[key], value) if nested else value

    return {**base, **{key: merge(key, value) for key, value in changes.items()}}
