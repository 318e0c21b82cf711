"""Fitting a network that the user chose into a plan."""

import inspect
from collections.abc import Mapping
from typing import Any

from monai_semiweak.engine.network import Network, sizes_for
from monai_semiweak.engine.plan import Plan
from monai_semiweak.errors import InputError
from monai_semiweak.methods import METHODS
from monai_semiweak.networks.registry import OURS

# A network that halves its maps n times takes multiples of 2 ** n.
SIZE_UNITS = (1, 8, 16, 32, 64)


def with_network(plan: Plan, definition: Mapping[str, Any]) -> Plan:
    """`definition` is as in a MONAI config. What it leaves out follows from the plan, where it can."""
    network = _network(plan, dict(definition))
    if network == plan.network:
        return plan
    units = (
        [network.size_unit(plan.spatial_dims)] if network.is_ours else [(n,) * plan.spatial_dims for n in SIZE_UNITS]
    )
    for unit in units:
        patch = _rounded_up(plan.sampling.patch, unit)
        # Other networks may normalise over what they see, and so predict best at the size that they learned.
        window = _rounded_up(plan.inference.window, unit) if network.is_ours else patch
        fitted = plan.changed({"network": network, "sampling": {"patch": patch}, "inference": {"window": window}})
        try:
            fitted.build_segmenter()
        except InputError as error:
            reason = error
        else:
            return fitted
    raise reason


def _network(plan: Plan, arguments: dict[str, Any]) -> Network:
    name, wanted = arguments.pop("_target_"), METHODS[plan.stages[-1].method].head
    for key, size in sizes_for(plan.input_shape, len(plan.classes)).items():
        if (given := arguments.pop(key, size)) != size:
            raise InputError(f"{name} was given {key} {given}, but this plan and data need {size}; leave it out")
    arguments = _planned(name, plan, arguments) | arguments
    fields = {"head", "prototypes_per_class", "temperature"} | ({"channels", "strides"} if name in OURS else set())
    own = {key: arguments.pop(key) for key in fields & set(arguments)}
    network = Network.parse({"name": name, **own, "arguments": arguments}, "the network")
    if wanted == "prototypes" and own.get("head", wanted) != wanted:
        raise InputError(f"{plan.stages[-1].method} needs the head 'prototypes', not {network.head!r}")
    return network if "head" in own else network.with_head(wanted)


def _planned(name: str, plan: Plan, given: Mapping[str, Any]) -> dict[str, Any]:
    """Levels for the networks that cannot do without them. Those given by name alone get the plan's."""
    if name in OURS:
        channels = given.get("channels", inspect.signature(OURS[name]).parameters["channels"].default)
        halving = {"strides": [[2] * plan.spatial_dims] * (len(channels) - 1)} if name == "LightUNet" else {}
        return {"channels": channels, **halving}
    channels = list(plan.network.channels)
    strides = [list(stride) for stride in plan.network.strides or [[2] * plan.spatial_dims] * (len(channels) - 1)]
    if given or not channels:
        return {}
    if name in ("UNet", "AttentionUnet"):
        return {"channels": channels, "strides": strides}
    if name == "DynUNet":
        kernels = [3] * len(channels)
        return {"kernel_size": kernels, "strides": [1, *strides], "upsample_kernel_size": strides, "filters": channels}
    return {}


def _rounded_up(sizes: tuple[int, ...], unit: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(-(-size // step) * step for size, step in zip(sizes, unit))
