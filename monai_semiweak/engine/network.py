"""The part of a plan that says which network it trains."""

import inspect
import math
from collections.abc import Sequence
from typing import Any, Literal, Self

from pydantic import PositiveFloat, PositiveInt, model_validator
from torch import nn

from monai_semiweak.errors import InputError
from monai_semiweak.networks.adapter import with_prototypes
from monai_semiweak.networks.registry import NETWORKS, OURS
from monai_semiweak.settings import Inert, Name, Settings

Head = Literal["linear", "hidden", "prototypes"]


class Network(Settings):
    """
    Attributes:
        name: in `NETWORKS`.
        channels, strides: of our own networks.
        prototypes_per_class, temperature: of the head `prototypes`.
        arguments: any others, such as those of a MONAI network. The plan adds its dimensions, channels and classes.
    """

    name: Name = "LightUNet"
    channels: tuple[PositiveInt, ...] = ()
    strides: tuple[tuple[PositiveInt, ...], ...] | None = None
    head: Head = "linear"
    prototypes_per_class: PositiveInt | None = None
    temperature: PositiveFloat | None = None
    arguments: Inert = {}

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.name == "LightUNet" and self.prototypes:
            raise ValueError("LightUNet takes no prototypes_per_class or temperature")
        if self.name == "LightUNet" and len(self.strides or ()) != len(self.channels) - 1:
            raise ValueError("the network needs one more entry in channels than in strides")
        if "'_target_'" in repr(self.arguments):
            raise ValueError("a network's arguments must be plain values")
        if self.is_ours and not self.channels:
            raise ValueError(f"{self.name} needs channels")
        if not self.is_ours and (self.channels or self.strides or self.head == "hidden"):
            raise ValueError(f"{self.name} takes its settings under arguments, and keeps its own head")
        return self

    @property
    def is_ours(self) -> bool:
        return self.name in OURS

    @property
    def prototypes(self) -> dict[str, Any]:
        return self.model_dump(include={"prototypes_per_class", "temperature"}, exclude_none=True)

    def size_unit(self, spatial_dims: int) -> tuple[int, ...]:
        """What the sizes of its patches must be multiples of."""
        return tuple(math.prod(stride[axis] for stride in self.strides or ()) for axis in range(spatial_dims))

    def with_head(self, head: Head) -> Self:
        """Another's network has layers enough before its last, so `hidden` leaves that as it is."""
        return self.model_copy(update={"head": head if self.is_ours or head == "prototypes" else "linear"})

    def all_arguments(self, input_shape: Sequence[int], classes: int) -> dict[str, Any]:
        """For a patch of (channels, *spatial)."""
        taken = inspect.signature(NETWORKS[self.name]).parameters
        sizes = {name: size for name, size in sizes_for(input_shape, classes).items() if name in taken}
        own = self.model_dump(mode="json", exclude={"name", "arguments"}, exclude_none=True) if self.is_ours else {}
        return sizes | own | self.arguments

    def build(self, input_shape: Sequence[int], classes: int) -> nn.Module:
        arguments = self.all_arguments(input_shape, classes)
        try:
            network = NETWORKS[self.name](**arguments)
            if self.head == "prototypes" and not self.is_ours:
                return with_prototypes(network, input_shape, **self.prototypes)
            return network
        except (TypeError, ValueError, RuntimeError, ImportError) as error:
            raise unusable(self.name, input_shape, error) from error


def sizes_for(input_shape: Sequence[int], classes: int) -> dict[str, Any]:
    """The arguments that follow from the data, by MONAI's names for them."""
    channels, *patch = input_shape
    return {"spatial_dims": len(patch), "in_channels": channels, "out_channels": classes, "img_size": patch}


def unusable(name: str, input_shape: Sequence[int], error: Exception) -> InputError:
    reason = str(error).strip().partition("\n")[0]
    return InputError(f"{name} cannot be trained on patches of {tuple(input_shape[1:])}: {reason}")
