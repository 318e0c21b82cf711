"""The plan: everything that a run does, as data that a user can read and edit. It holds no code and no paths."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)
from torch import nn

from monai_semiweak.atomic import write_text
from monai_semiweak.augmentation.spatial import fixed_turns
from monai_semiweak.augmentation.views import Strong
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.patches.cache import Filled
from monai_semiweak.data.patches.preprocessing import Preprocessing
from monai_semiweak.data.patches.sampler import Sampling
from monai_semiweak.engine.encoder import Encoding
from monai_semiweak.engine.network import Network, unusable
from monai_semiweak.errors import InputError
from monai_semiweak.methods import METHODS, Method, Setup
from monai_semiweak.methods.options import options_of
from monai_semiweak.networks import Segmenter
from monai_semiweak.networks.adapter import Adapter
from monai_semiweak.settings import Inert, Name, Settings, merged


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

    method: Name
    share: PositiveFloat = 1.0
    start: Literal["previous", "scratch"] = "previous"
    options: dict[str, Any] = {}

    def build(self, network: Segmenter, setup: Setup) -> Method:
        return METHODS[self.method](network, setup, **options_of(self.method, self.options))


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
        folds: of cross-validation. `budget` is the final model's, and the folds together take as much again.
        transforms: further augmentation of each patch's intensities; see `ExtraTransforms`.
        background_bias: what a new network adds to the logit of the first class, so that structures need evidence.
        class_balance: how much more a rare class's voxels weigh, from 0 (no more) to 1 (as much as the largest's).
        fill_boxes: whether boxes count as coarse masks, or the classes whose boxes do because they have nothing better.
        prompt_model: what outlines the boxes and points of classes with no masks, in place of filling the boxes.
            It is a pretrained model's name, or "folder" for one that `--prompt-model` names.
        validations: how often in each stage the validation cases are scored, if there are any.
        max_validation_cases: keeps validation from eating a short budget.
        failures: what went wrong in training, which writes it here so that it travels with the model.
    """

    version: Literal[2] = 2
    classes: Classes
    channels: tuple[str, ...]
    note: str = ""
    method: Name
    seed: int = Field(default=0, ge=0)
    validation_share: float = Field(default=0, ge=0, lt=1)
    holdout_share: float = Field(default=0, ge=0, lt=1)
    folds: int = Field(default=0, ge=0)
    budget: Budget
    stages: tuple[Stage, ...] = Field(min_length=1)
    preprocessing: Preprocessing
    encoder: Encoding | None = None
    sampling: Sampling
    transforms: tuple[Inert, ...] = ()
    strong: Strong = Strong()
    network: Network
    optimiser: Optimiser = Optimiser()
    dice_weight: float = Field(default=1.0, ge=0)
    class_balance: float = Field(default=0, ge=0, le=1)
    background_bias: float = 0.0
    fill_boxes: Filled = False
    prompt_model: Literal["facebook/sam2.1-hiera-tiny", "folder"] | None = None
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
        if self.folds == 1:
            raise ValueError("cross-validation needs at least two folds")
        if self.budget.steps and self.budget.steps < len(self.stages):
            raise ValueError(f"{len(self.stages)} stages need at least as many steps")
        if any(len(sizes) != self.spatial_dims for sizes in (self.inference.window, *(self.network.strides or ()))):
            raise ValueError(f"the window and the strides need {self.spatial_dims} sizes each, like the patch")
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
        return self.network.size_unit(self.spatial_dims)

    @property
    def for_teaching(self) -> Plan:
        return self.changed({"inference": {"turns": self.inference.teacher_turns}})

    @property
    def setup(self) -> Setup:
        classes, patch = self.classes, self.sampling.patch
        return Setup(len(classes), patch, classes.background, self.dice_weight, self.strong, self.class_balance)

    @property
    def method_options(self) -> dict[str, dict[str, Any]]:
        """All options of each method that runs, as its last stage has them."""
        return {stage.method: options_of(stage.method, stage.options) for stage in self.stages}

    @property
    def features(self) -> int:
        """How many channels the encoder adds to a scan's own."""
        return self.encoder.components if self.encoder else 0

    @property
    def input_shape(self) -> tuple[int, ...]:
        return len(self.channels) + self.features, *self.sampling.patch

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

    def build_network(self) -> nn.Module:
        """The network whose weights are stored."""
        return self.network.build(self.input_shape, len(self.classes))

    def as_segmenter(self, network: nn.Module) -> Segmenter:
        """That network, with its feature maps within reach."""
        try:
            return network if isinstance(network, Segmenter) else Adapter(network, self.input_shape, len(self.classes))
        except (ValueError, RuntimeError) as error:
            raise unusable(self.network.name, self.input_shape, error) from error

    def build_segmenter(self) -> Segmenter:
        """A new network to train."""
        segmenter = self.as_segmenter(self.build_network())
        if self.network.head != "prototypes" and isinstance(segmenter.head, nn.Module):
            *_, last = segmenter.head.parameters()
            if last.ndim == 1:  # a bias
                last.data[0] += self.background_bias
        return segmenter

    def check_trainable(self) -> None:
        """What only training needs, so that a model predicts without the package that added its method."""
        from monai_semiweak.transforms.registry import ExtraTransforms  # which imports MONAI, as predicting need not

        for stage in self.stages:
            options_of(stage.method, stage.options)
        if METHODS[self.stages[0].method].offline_labels:
            raise InputError(f"{self.stages[0].method} needs an earlier stage to learn from")
        ExtraTransforms(self.transforms)
        if not self.network.is_ours or self.network.arguments:
            self.build_segmenter()
