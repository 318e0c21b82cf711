"""The one training loop: a MONAI engine that runs a stage of any method."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, Protocol

import numpy as np
import torch
from ignite.engine import Engine
from monai.engines import Trainer
from torch.optim.swa_utils import update_bn

from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.data.patches.sampler import Sampler
from monai_semiweak.engine.precision import autocast, precision
from monai_semiweak.engine.training import distributed
from monai_semiweak.engine.training.clock import Clock
from monai_semiweak.engine.training.optimisers import learning_rate, make_optimizer
from monai_semiweak.engine.training.prefetch import batches_from
from monai_semiweak.methods import Method
from monai_semiweak.transforms.registry import ExtraTransforms

MAX_GRADIENT_NORM = 12.0
# Keep apart the random numbers of a batch, a stage and a step that have the same number.
BATCH_STREAM, STAGE_STREAM, STEP_STREAM, STATISTICS_STREAM = range(4)
# Measuring batch norm's statistics costs about 1% of the steps so far. Too few batches would only add noise.
STEPS_PER_MEASURED_BATCH, MIN_MEASURED_BATCHES, MAX_MEASURED_BATCHES = 25, 8, 32


class Handler(Protocol):
    """Such as MONAI's `StatsHandler`."""

    def attach(self, engine: Engine) -> None: ...


class StageTrainer(Trainer):
    """Steps until the first process's clock says that the stage is over.

    As MONAI's handlers expect, `state.output` is a list of dictionaries. Its one entry has `loss` and each term of it.
    """

    def __init__(self, method: Method, sampler: Sampler, clock: Clock, device: torch.device) -> None:
        self.method, self.sampler, self.clock = method, sampler, clock
        self.losses_of = distributed.parallel(method)
        self.settings = clock.plan.optimiser
        self.weights = [parameter for parameter in method.parameters() if parameter.requires_grad]
        self.optimizer = make_optimizer(self.weights, self.settings, device)
        self.loss_scaler = torch.amp.GradScaler(device.type, enabled=precision(device) is torch.float16)
        self.learning_rate = 0.0
        self.losses: dict[str, torch.Tensor] = {}
        self.transforms = ExtraTransforms(clock.plan.transforms) if clock.plan.transforms else None
        super().__init__(device, max_epochs=1, data_loader=self._batches(device), decollate=False)
        self.logger.setLevel("CRITICAL")  # Errors reach the caller, who says them once.

    def attach(self, handlers: Sequence[Handler]) -> None:
        for handler in handlers:
            self.logger.setLevel("INFO")  # A handler may log through the engine.
            handler.attach(self)

    def optimizer_state(self) -> dict[str, Any]:
        return {"state": self.optimizer.state_dict()["state"], "scaler": self.loss_scaler.state_dict()}

    def load_optimizer_state(self, stored: dict[str, Any]) -> None:
        """The settings stay those of the plan, which may have been edited since."""
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": stored["state"]})
        if stored.get("scaler"):
            self.loss_scaler.load_state_dict(stored["scaler"])

    def remeasure_statistics(self) -> None:
        """Give batch norm the means and variances of unaugmented patches, which are what it will predict on."""
        step, sampler = self.clock.position.step, self.sampler.unaugmented()
        rng = np.random.default_rng((self.clock.plan.seed, step, STATISTICS_STREAM))
        if (count := min(step // STEPS_PER_MEASURED_BATCH, MAX_MEASURED_BATCHES)) >= MIN_MEASURED_BATCHES:
            with autocast(self.state.device):
                update_bn((sampler.batch(rng).image for _ in range(count)), self.method.predictor)

    def _batches(self, device: torch.device) -> Iterator[Batch]:
        position, seed, rank = self.clock.position, self.clock.plan.seed, distributed.rank()

        def draw(step: int) -> Batch:
            batch = self.sampler.batch(np.random.default_rng((seed, step, BATCH_STREAM, rank)))
            if self.method.needs_components:
                _ = batch.targets.marks_on_cpu  # Fetched ahead, so that the step need not wait for the GPU.
            return batch

        with closing(batches_from(position.step, draw, device)) as batches:
            while (progress := distributed.share(self.clock.stage_progress)) < 1:
                if position.stage_start is None:
                    position.stage_start = self.clock.spent
                self.learning_rate = learning_rate(self.settings, progress)
                seeded(seed, position.step, STEP_STREAM, rank)
                if device.type not in ("cpu", "cuda"):
                    torch.get_device_module(device).manual_seed(torch.initial_seed())
                yield next(batches)

    def _iteration(self, engine: Any, batchdata: Any) -> Any:
        if self.transforms:
            batchdata.intensities.copy_(self.transforms(batchdata.intensities, batchdata.rng))
        for group in self.optimizer.param_groups:
            group["lr"] = self.learning_rate
        if not self.method.training:
            self.method.train()
        with autocast(self.state.device):
            losses = self.losses_of(batchdata)
        self.optimizer.zero_grad()
        total = torch.stack([loss.float() for loss in losses.values()]).sum()
        self.loss_scaler.scale(total).backward()
        if self.settings.name != "sgd":
            self.loss_scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.weights, MAX_GRADIENT_NORM)
        self.loss_scaler.step(self.optimizer)
        self.loss_scaler.update()
        with torch.no_grad():
            self.method.after_step()
        self.clock.position.step += 1
        self.losses = {name: loss.detach() for name, loss in losses.items()}
        return [{"loss": total.detach(), **self.losses}]


def seeded(*key: int) -> np.random.Generator:
    """Seed torch from the key, and give numpy's generator for it. So resuming needs no generator's state."""
    rng = np.random.default_rng(key)
    seed = int(rng.integers(2**63))
    torch.default_generator.manual_seed(seed)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(seed)
    return rng
