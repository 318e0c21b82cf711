"""The thesis's exact settings, laid over the planner's."""

import math
from importlib.resources import files
from typing import Any

import yaml

from monai_semiweak.engine.plan import Plan, Settings
from monai_semiweak.errors import InputError


class Preset(Settings):
    """`epochs` is for each stage. `options` are by method."""

    epochs: int
    plan: dict[str, Any]
    options: dict[str, dict[str, Any]] = {}

    @classmethod
    def named(cls, name: str) -> "Preset":
        known = {file.name.removesuffix(".yaml"): file for file in (files("monai_semiweak") / "presets").iterdir()}
        if name not in known:
            raise InputError(f"unknown preset {name!r}; choose from {', '.join(sorted(known))}")
        return cls.model_validate(yaml.safe_load(known[name].read_text("utf-8")))

    def apply(self, plan: Plan, num_cases: int | None) -> Plan:
        """With `num_cases`, the budget becomes the thesis's too."""
        stages = [{"method": stage.method, "options": self.options.get(stage.method, {})} for stage in plan.stages]
        plan = plan.changed(self.plan | {"stages": stages})
        if num_cases is None:
            return plan
        steps = self.epochs * math.ceil(num_cases / plan.sampling.batch_size) * len(stages)
        return plan.changed({"budget": {"steps": steps}})
