"""Named settings, such as those of the thesis's experiments, laid over the planner's."""

import math
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import yaml

from monai_semiweak.data.patches.preprocessing import Preprocessing
from monai_semiweak.engine.plan import Plan, Stage
from monai_semiweak.errors import InputError
from monai_semiweak.methods import METHODS
from monai_semiweak.settings import Settings, merged

# An experiment states these in full, so that nothing of the planner's own recipe slips into it.
REPLACED = {"background_bias", "class_balance", "sampling", "strong", "optimiser", "inference"}


class Preset(Settings):
    """A file in `presets/`. One that names another under `like` holds only the differences.

    Attributes:
        epochs: for each stage. Without them it is no experiment, and all that it leaves out stays the planner's.
        slices_per_case: for a 2D model, how many images a case adds to an epoch, in the thesis's main data.
        warm_start: whether a supervised stage comes first, for the methods that can do without one.
        options: by method.
    """

    epochs: int | None = None
    slices_per_case: int | None = None
    warm_start: bool = True
    plan: dict[str, Any]
    options: dict[str, dict[str, Any]] = {}

    @classmethod
    def named(cls, name: str) -> "Preset":
        known = {file.name.removesuffix(".yaml"): file for file in (files("monai_semiweak") / "presets").iterdir()}
        if name not in known:
            raise InputError(f"unknown preset {name!r}; choose from {', '.join(sorted(known))}")
        content = yaml.safe_load(known[name].read_text("utf-8"))
        base = cls.named(content.pop("like")).model_dump() if "like" in content else {}
        return cls.model_validate(merged(base, content))

    def apply(self, plan: Plan, num_cases: int | None) -> Plan:
        """With `num_cases`, the budget becomes the preset's too."""
        if self.epochs is None:
            return plan.changed(self.plan)
        methods = self.methods(plan.stages)
        plan = plan.changed({"preprocessing": {"orientation": Preprocessing.orientation}})
        changes = self.plan | {"stages": [{"method": name, "options": self.options.get(name, {})} for name in methods]}
        if plan.network.head != "linear":  # the method cannot do without its own
            changes = merged(changes, {"network": {"head": plan.network.head}})
        plan = Plan.parse(merged(plan.model_dump(exclude=REPLACED), changes))
        if num_cases is None:
            return plan
        epoch = math.ceil(num_cases * (self.slices_per_case or 1) / plan.sampling.batch_size)
        return plan.changed({"budget": {"steps": self.epochs * epoch * len(methods)}})

    def methods(self, stages: Sequence[Stage]) -> list[str]:
        """Those of the planner's stages that run."""
        methods = [stage.method for stage in stages]
        return methods if self.warm_start or METHODS[methods[-1]].offline_labels else methods[-1:]
