"""A stage, as the first process hands it to the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from monai_semiweak.data.patches.cache import CachedCase
from monai_semiweak.data.patches.sampler import PseudoLabel, Sampler
from monai_semiweak.engine.checkpoint import Checkpoint
from monai_semiweak.engine.hardware import place
from monai_semiweak.engine.training.clock import Clock
from monai_semiweak.engine.training.distributed import share
from monai_semiweak.engine.training.trainer import STAGE_STREAM, StageTrainer, seeded
from monai_semiweak.errors import InputError


@dataclass(frozen=True)
class StageInputs:
    """All that it takes to train what is left of the checkpoint's stage."""

    state: Checkpoint
    cases: Sequence[CachedCase]
    pseudo_labels: Mapping[CachedCase, PseudoLabel] | None

    def trainer(self, clock: Clock, device: torch.device) -> StageTrainer:
        state, plan = self.state, self.state.plan
        stage = plan.stages[state.position.stage]
        seeded(plan.seed, state.position.stage, STAGE_STREAM)
        network = plan.build_segmenter()
        if state.inherited and stage.start == "previous":
            network.bare().load_state_dict(state.inherited, strict=False)
        method = place(stage.build(network, plan.setup), device)
        sampler = Sampler(
            self.cases,
            plan.sampling,
            method.kinds,
            spacing=[value or 1.0 for value in plan.preprocessing.spacing],
            background=plan.classes.background,
            pseudo_labels=self.pseudo_labels,
            features=plan.features,
            device=device,
        )
        trainer = StageTrainer(method, sampler, clock, device)
        if state.method and state.optimizer:
            try:
                method.load_state_dict(state.method)
            except RuntimeError as error:
                raise InputError("the checkpoint does not fit configs/plan.json; undo the edit to it") from error
            trainer.load_optimizer_state(state.optimizer)
        return trainer


def follow(device: torch.device) -> Any:
    """Train each stage that the first process hands out, and return its message after the last."""
    while isinstance(message := share(), StageInputs):
        message.trainer(Clock(message.state.plan, message.state.position), device).run()
    return message
