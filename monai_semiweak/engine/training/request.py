"""From what a user asked for to the plan that is run: a new one, a given one, or that of a run to resume."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, PositiveInt

from monai_semiweak.data.dataset import Dataset
from monai_semiweak.engine.encoder import Encoding
from monai_semiweak.engine.inference.loading import find_bundle, load_network, load_plan
from monai_semiweak.engine.plan import Budget, Plan
from monai_semiweak.engine.planning.encoders import planned_encoder, with_encoder
from monai_semiweak.engine.planning.fingerprint import Fingerprint
from monai_semiweak.engine.planning.networks import with_network
from monai_semiweak.engine.planning.planner import make_plan
from monai_semiweak.engine.planning.presets import Preset
from monai_semiweak.engine.planning.recipes import check_method, with_method, with_options
from monai_semiweak.engine.planning.symmetry import keeping_depth
from monai_semiweak.engine.training.fine_tuning import taking_over
from monai_semiweak.errors import InputError
from monai_semiweak.networks.registry import NETWORKS
from monai_semiweak.pretrained import SAM2, model_folder
from monai_semiweak.prompts.sam import OPTION as PROMPT_OPTION
from monai_semiweak.settings import Settings

DEFAULT_BUDGET = Budget(minutes=10)


class Request(Settings):
    """The options of `semiweak train`. What is left out is the planner's choice, or the stored plan's.

    Attributes:
        validation, holdout: shares of the annotated patients, to choose a checkpoint and to give a score.
        folds: of cross-validation, which takes half of the budget.
        dims: whether the network sees slices or volumes.
        network: a name, or a definition as in a MONAI config, instead of the planner's network.
        encoder: a pretrained encoder's name or folder, or `none`, instead of the planner's choice.
        prompt_model: a name or folder of the model that outlines boxes and points, or "none".
        method_options: by method, laid over the options of each of its stages.
        preset: the thesis's settings for one of its experiments.
        plan: a plan to run as it is, instead of planning.
        init: a bundle, or the name of a pretrained one, whose network and weights to start from.
        changes: laid over the plan, last; see `Plan.changed`.
        max_epochs: MONAI wants it in every training config. Patches are drawn at random, so there are no epochs.
    """

    method: str | None = None
    minutes: PositiveFloat | None = None
    steps: PositiveInt | None = None
    seed: int | None = Field(default=None, ge=0)
    validation: float | None = Field(default=None, ge=0, lt=1)
    holdout: float | None = Field(default=None, ge=0, lt=1)
    folds: int | None = Field(default=None, ge=2)
    dims: Literal[2, 3] | None = None
    network: str | dict[str, Any] | None = None
    encoder: Annotated[str, BeforeValidator(os.fspath)] | None = None
    prompt_model: Annotated[str, BeforeValidator(os.fspath)] | None = None
    method_options: dict[str, dict[str, Any]] = {}
    preset: str | None = None
    plan: Path | None = None
    init: Annotated[Path, AfterValidator(find_bundle)] | None = None
    changes: dict[str, Any] = {}
    max_epochs: int | None = None

    def check(self) -> None:
        """Whatever can be refused before any image is read."""
        if self.minutes and self.steps:
            raise InputError("give --minutes or --steps, not both")
        if self.max_epochs is not None:
            raise InputError("a plan has no epochs; give --minutes or --steps")
        if self.plan and self.preset:
            raise InputError("--plan already says what to run; leave out --preset")
        if self.init and self.network:
            raise InputError("--init brings its own network; leave out --network")
        if self.encoder and self.init and (self.encoder != "none" or load_plan(self.init).encoder):
            raise InputError("--init brings its own encoder, or none; leave out --encoder")
        if self.encoder not in (None, "none"):
            Encoding.of(str(self.encoder))
        if self.network:
            _ = NETWORKS[self.definition.get("_target_", "")]
        if self.dims and self.dims != self.definition.get("spatial_dims", self.dims):
            raise InputError("--dims and the network's spatial_dims differ")
        check_method(self.method or "auto")
        experiment = self.preset and Preset.named(self.preset).epochs
        if self.dims and (self.plan or self.init or experiment):
            raise InputError("--plan, --init and the thesis's presets bring their own network; leave out --dims")
        if self.init:
            load_network(self.init)
        if self.prompt_model not in (None, "none", SAM2):
            model_folder(str(self.prompt_model), PROMPT_OPTION)

    @property
    def budget(self) -> Budget | None:
        return Budget(steps=self.steps, minutes=self.minutes) if self.steps or self.minutes else None

    @property
    def final_budget(self) -> Budget:
        """That of a new plan."""
        return _final_share(self.budget or DEFAULT_BUDGET, self.folds)

    def prompt_source(self, plan: Plan | None) -> str | None:
        """What outlines boxes and points. Other methods and the thesis's experiments have their own use for them."""
        if self.prompt_model:
            return None if self.prompt_model == "none" else self.prompt_model
        if self.encoder == "none":
            return None
        if plan:
            return plan.prompt_model
        ours = self.method in (None, "auto") and not (self.preset and Preset.named(self.preset).epochs)
        return SAM2 if ours else None

    @property
    def definition(self) -> dict[str, Any]:
        return {"_target_": self.network} if isinstance(self.network, str) else self.network or {}

    @property
    def settings(self) -> dict[str, Any]:
        """The plan's own settings that were asked for."""
        asked = {
            "method": self.method,
            "seed": self.seed,
            "validation_share": self.validation,
            "holdout_share": self.holdout,
            "folds": self.folds,
        }
        return {name: value for name, value in asked.items() if value is not None}

    def new_plan(self, dataset: Dataset, cases: Sequence[Fingerprint], device: torch.device) -> Plan:
        dims = self.dims or self.definition.get("spatial_dims")
        plan = make_plan(dataset, cases, self.method or "auto", self.final_budget, device, dims)
        if self.preset:
            plan = Preset.named(self.preset).apply(plan, None if self.budget else len(cases))
        if self.init:
            plan = taking_over(plan, load_plan(self.init))
        elif self.encoder:
            plan = with_encoder(plan, self.encoder)
        elif not self.preset:
            plan = plan.changed({"encoder": planned_encoder(plan, cases, device)})
        depth = self.changes.get("preprocessing", {}).get("flatten_axis", plan.preprocessing.flatten_axis)
        if depth is not None and not (self.preset and Preset.named(self.preset).epochs):
            plan = keeping_depth(plan, cases, depth)
        return self._adjusted(plan.changed(self.settings))

    def stored_plan(self, resumed: Path | None) -> Plan | None:
        """The plan of the run to resume, or else that of `--plan`, with the budget that was asked for."""
        if not (path := resumed or self.plan):
            return None
        plan = Plan.load(path)
        for name, value in self.settings.items() if resumed else ():
            if value != (own := getattr(plan, name)):
                raise InputError(f"this run has {name} {own}, not {value}; choose a new folder for that")
        if self.dims and plan.spatial_dims != self.dims:
            raise InputError(f"this run is {plan.spatial_dims}D, not {self.dims}D; choose a new folder for that")
        if self.encoder:
            plan = with_encoder(plan, self.encoder)
        budget = _final_share(self.budget, self.folds or plan.folds) if self.budget else plan.budget
        if self.method not in (None, plan.method):
            plan = with_method(plan, self.method, budget)
        plan = plan.changed(self.settings | {"budget": budget.model_dump()})
        return self._adjusted(plan if resumed else plan.changed({"failures": ()}))

    def _adjusted(self, plan: Plan) -> Plan:
        if self.network:
            plan = with_network(plan, self.definition)
        plan = with_options(plan, self.method_options).changed(self.changes)
        plan.check_trainable()
        return plan


def _final_share(budget: Budget, folds: int | None) -> Budget:
    """What cross-validation leaves for the model that is kept."""
    if not folds:
        return budget
    return Budget(steps=max(budget.steps // 2, 1)) if budget.steps else Budget(minutes=(budget.minutes or 0) / 2)
