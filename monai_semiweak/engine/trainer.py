"""The one training loop: a MONAI engine that runs a stage of any method."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from monai.engines import Trainer

from monai_semiweak.data.batch import Batch
from monai_semiweak.data.sampler import Sampler
from monai_semiweak.engine.clock import Clock
from monai_semiweak.engine.hardware import autocast
from monai_semiweak.engine.plan import Optimiser
from monai_semiweak.methods import Method

WARM_UP = 0.03
MAX_GRADIENT_NORM = 12.0


class StageTrainer(Trainer):
    """Steps until the clock says that the stage is over. `state.output` holds the step's named losses."""

    def __init__(self, method: Method, sampler: Sampler, clock: Clock, device: torch.device) -> None:
        self.method, self.sampler, self.clock = method, sampler, clock
        self.settings = clock.plan.optimiser
        self.weights = [parameter for parameter in method.parameters() if parameter.requires_grad]
        self.optimizer = _optimizer(self.weights, self.settings)
        self.learning_rate = 0.0
        super().__init__(device, max_epochs=1, data_loader=self._batches(), decollate=False)
        self.logger.setLevel("CRITICAL")  # Errors reach the caller, who says them once.

    def _batches(self) -> Iterator[Batch]:
        position = self.clock.position
        while self.clock.stage_progress < 1:
            if position.stage_start is None:
                position.stage_start = self.clock.spent
            yield self.sampler.batch(seeded(self.clock.plan.seed, position.step))

    def _iteration(self, engine: Any, batchdata: Any) -> dict[str, torch.Tensor]:
        self.learning_rate = learning_rate(self.settings, self.clock.stage_progress)
        for group in self.optimizer.param_groups:
            group["lr"] = self.learning_rate
        if not self.method.training:
            self.method.train()
        with autocast(self.state.device):
            losses = self.method(batchdata)
        self.optimizer.zero_grad()
        torch.stack([loss.float() for loss in losses.values()]).sum().backward()
        if self.settings.name == "adamw":
            torch.nn.utils.clip_grad_norm_(self.weights, MAX_GRADIENT_NORM, foreach=True)
        self.optimizer.step()
        with torch.no_grad():
            self.method.after_step()
        self.clock.position.step += 1
        return {name: loss.detach() for name, loss in losses.items()}


def seeded(*key: int) -> np.random.Generator:
    """Seed torch from the key, and give numpy's generator for it. So resuming needs no generator's state."""
    rng = np.random.default_rng(key)
    seed = int(rng.integers(2**63))
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
    return rng


def learning_rate(settings: Optimiser, progress: float) -> float:
    factor = {
        "polynomial": min(0.1 + progress / WARM_UP, 1) * (1 - progress) ** 0.9,
        "step": 1 if progress < 0.8 else 0.1,
        "constant": 1,
    }[settings.schedule]
    return settings.learning_rate * factor


def _optimizer(weights: list[torch.nn.Parameter], settings: Optimiser) -> torch.optim.Optimizer:
    if settings.name == "sgd":
        return torch.optim.SGD(weights, settings.learning_rate, momentum=0.9, weight_decay=settings.weight_decay)
    return torch.optim.AdamW(weights, settings.learning_rate, weight_decay=settings.weight_decay, fused=True)
