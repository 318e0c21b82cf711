"""From the components of a `train.json` to the options of `train`.

MONAI hands over built objects, but a plan holds only data. So each is looked up in the config that built it.
"""

import pydoc
from collections.abc import Mapping
from typing import Any, Self

from monai.bundle import ConfigComponent, ReferenceResolver
from monai.utils import ensure_tuple
from pydantic import Field, field_validator

from monai_semiweak.bundle.configs import SCRIPTS
from monai_semiweak.bundle.guard import caller
from monai_semiweak.bundle.protocol import Options
from monai_semiweak.engine.plan import Plan
from monai_semiweak.errors import InputError
from monai_semiweak.networks.registry import NETWORKS
from monai_semiweak.registry import Registry
from monai_semiweak.transforms.registry import TRANSFORMS


class Choices(Options):
    """What a config says of the network, the losses, extra transforms and handlers."""

    network: dict[str, Any] | None = None
    method_options: dict[str, dict[str, Any]] = {}
    dice_weight: float | None = Field(default=None, ge=0)
    transforms: tuple[dict[str, Any], ...] | None = None
    handlers: tuple[Any, ...] = ()

    @field_validator("network", mode="before")
    @classmethod
    def _network_definition(cls, network: Any) -> Any:
        definition = _definition(network, NETWORKS)
        if isinstance(definition, dict) and definition.get("_target_") == "with_prototypes":
            prototypes = {key: value for key, value in definition.items() if key not in ("_target_", "input_shape")}
            return prototypes.pop("network") | prototypes | {"head": "prototypes"}
        return definition

    @field_validator("transforms", mode="before")
    @classmethod
    def _transform_definitions(cls, transforms: Any) -> Any:
        definition = _definition(transforms, TRANSFORMS) or []
        if isinstance(definition, dict) and definition.keys() == {"_target_", "transforms"}:
            definition = definition["transforms"] if definition["_target_"] == "Compose" else definition
        return [one for one in (definition if isinstance(definition, list) else [definition]) if one is not None]

    @field_validator("handlers", mode="before")
    @classmethod
    def _attachable(cls, handlers: Any) -> Any:
        handlers = [handler for handler in ensure_tuple(handlers) if handler is not None]
        if wrong := [handler for handler in handlers if not hasattr(handler, "attach")]:
            raise ValueError(f"must be like MONAI's, with an attach method, unlike {wrong[0]!r}")
        return handlers

    @classmethod
    def of(cls, plan: Plan) -> Self:
        """Those of the plan's own `train.json`."""
        network = {"_target_": plan.network.name, **plan.network.all_arguments(plan.input_shape, len(plan.classes))}
        if plan.network.head == "prototypes":
            network |= {"head": "prototypes", **plan.network.prototypes}
        return cls(
            network=network,
            method_options=plan.method_options,
            dice_weight=plan.dice_weight,
            transforms=plan.transforms,
        )

    def options(self, usual: Self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """The options of `train` for what differs from `usual`. The rest stays as the plan has it, stage by stage."""
        differing = _differing(self.model_dump(exclude={"handlers"}, exclude_none=True), usual.model_dump())
        method_options = {
            method: _differing(given, usual.method_options.get(method, {}))
            for method, given in differing.pop("method_options", {}).items()
        }
        network = {"network": differing.pop("network")} if "network" in differing else {}
        return network | {
            "method_options": method_options,
            "handlers": self.handlers,
            "changes": differing | dict(changes),
        }


def _differing(given: Mapping[str, Any], usual: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if name not in usual or usual[name] != value}


def _definition(value: Any, registry: Registry, within: str | None = None) -> Any:
    """The value, with each component as `_target_` and arguments. Its class is then known to the registry."""
    if isinstance(value, dict):
        return {key: _definition(inner, registry) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_definition(inner, registry) for inner in value]
    if not callable(value):
        return value
    resolver = caller(ReferenceResolver)
    ids = [id for id, built in resolver.resolved_content.items() if built is value and id != within] if resolver else []
    items = [resolver.items[id] for id in ids if resolver and isinstance(resolver.items.get(id), ConfigComponent)]
    if not items:
        raise InputError(f"give each {registry.kind} as a _target_ with plain arguments, so that the plan can hold it")
    item: Any = items[-1]  # A wrapper may return what it was given, and is built after it.
    arguments = {key: _definition(inner, registry, item.id) for key, inner in item.resolve_args().items()}
    return {"_target_": _name(item.resolve_module_name(), registry), **arguments}


def _name(target: Any, registry: Registry) -> str:
    builder: Any = pydoc.locate(target) if isinstance(target, str) else target
    # An exported bundle's scripts are copies of our own.
    copied = builder.__module__.startswith(f"{SCRIPTS}.networks.") and builder.__name__ in registry
    return builder.__name__ if copied or builder.__name__ == "with_prototypes" else registry.register(builder)
