"""Runs a plan's stages, from the start or from a checkpoint."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np
import torch
from ignite.engine import Events

from monai_semiweak.data.cache import CachedCase
from monai_semiweak.data.sampler import PseudoLabel, Sampler
from monai_semiweak.engine import labelling
from monai_semiweak.engine.checkpoint import Checkpoint, Weights, save_tensors, weights_of
from monai_semiweak.engine.clock import Clock
from monai_semiweak.engine.folder import RunFolder
from monai_semiweak.engine.hardware import place
from monai_semiweak.engine.journal import Diverged, Journal
from monai_semiweak.engine.model import Model
from monai_semiweak.engine.trainer import StageTrainer, seeded
from monai_semiweak.engine.validation import validation_score
from monai_semiweak.log import logger
from monai_semiweak.methods import METHODS

CHECKPOINTS_PER_STAGE = 10
MAX_SECONDS_BETWEEN_CHECKPOINTS = 600
# Keeps a stage's random numbers apart from those of the step with the same number.
STAGE_STREAM = 1


class Run:
    """`on_step` hears the share of the budget that is spent, and may raise to stop the run."""

    def __init__(
        self,
        state: Checkpoint,
        cases: Sequence[CachedCase],
        validation: Sequence[CachedCase],
        folder: RunFolder,
        device: torch.device,
        on_step: Callable[[float], None] | None = None,
    ) -> None:
        self.state, self.plan, self.position = state, state.plan, state.position
        self.cases, self.validation = cases, validation[: self.plan.max_validation_cases]
        self.folder, self.device, self.on_step = folder, device, on_step
        self.clock = Clock(self.plan, self.position)
        self.journal = Journal(self.clock, state.history, folder.metrics, folder.private / "tensorboard")

    def train(self) -> Model:
        with closing(self.journal), torch.random.fork_rng(devices=[self.device] if self.device.type == "cuda" else []):
            weights = self._train_stage()
            while self.position.stage + 1 < len(self.plan.stages):
                self.position.stage, self.position.stage_start = self.position.stage + 1, None
                self.state.inherited, self.state.best, self.state.best_score = weights, None, -1.0
                self.state.method, self.state.optimizer, self.state.labelled = None, None, []
                self.state.save(self.folder.checkpoint)
                save_tensors(weights, self.folder.weights)
                weights = self._train_stage()
            return self._finish(weights)

    def _train_stage(self) -> Weights:
        plan, state, stage = self.plan, self.state, self.plan.stages[self.position.stage]
        method_type = METHODS[stage.method]
        rng = seeded(plan.seed, self.position.stage, STAGE_STREAM)
        network = plan.build_network()
        if state.inherited and stage.start == "previous":
            network.load_state_dict(state.inherited, strict=False)
        method = place(method_type(network, plan.setup, **stage.options), self.device)
        sampler = Sampler(
            self.cases,
            plan.sampling,
            method_type.kinds,
            spacing=[value or 1.0 for value in plan.preprocessing.spacing],
            background=plan.classes.background,
            pseudo_labels=self._pseudo_labels(rng) if method_type.offline_labels else None,
            device=self.device,
        )
        trainer = StageTrainer(method, sampler, self.clock, self.device)
        if state.method and state.optimizer:
            method.load_state_dict(state.method)
            trainer.optimizer.load_state_dict(state.optimizer)
        self._saved_progress, self._saved_at = self.clock.stage_progress, self.clock.seconds
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)
        if self.clock.stage_progress < 1:
            trainer.run()
        if self._saved_progress < 1:
            self._checkpoint(trainer, 1)
        return state.best or weights_of(method.predictor)

    def _pseudo_labels(self, rng: np.random.Generator) -> dict[CachedCase, PseudoLabel]:
        shuffled = [self.cases[n] for n in rng.permutation(len(self.cases))]
        again = [case for case in shuffled if case.name in self.state.labelled]
        share = self.plan.stages[self.position.stage].share / sum(
            s.share for s in self.plan.stages[: self.position.stage]
        )
        chosen = again or labelling.affordable(shuffled, self.clock, 0.3 * share, self.clock.deadline(0.3))
        start = self.clock.seconds
        labels = labelling.pseudo_label(self._model(self.state.inherited or {}), chosen, self.folder.cache / "labels")
        self.state.labelled = [case.name for case in labels]
        logger.info(f"Model-labelled {len(labels)} of {len(self.cases)} cases in {self.clock.seconds - start:.1f} s.")
        return labels

    def _after_step(self, trainer: StageTrainer) -> None:
        self.journal.record(trainer.state.output, trainer.learning_rate)
        progress = self.clock.stage_progress
        overdue = self.clock.seconds - self._saved_at > MAX_SECONDS_BETWEEN_CHECKPOINTS
        if overdue or _crosses(self._saved_progress, progress, CHECKPOINTS_PER_STAGE) or self._validation_due(progress):
            self._checkpoint(trainer, progress)
        if self.on_step:
            self.on_step(self.clock.run_progress)

    def _validation_due(self, progress: float) -> bool:
        return bool(self.validation) and _crosses(self._saved_progress, progress, self.plan.validations)

    def _checkpoint(self, trainer: StageTrainer, progress: float) -> None:
        state = self.state
        self.journal.close_row()
        state.method, state.optimizer = weights_of(trainer.method), trainer.optimizer.state_dict()
        if not all(tensor.isfinite().all() for tensor in state.method.values()):
            raise Diverged(self.position.step)
        row = state.history[-1]
        line = (
            f"Step {row['step']}, {self.clock.run_progress:.0%} of the budget: {row['method']}, loss {row['loss']:.3f}"
        )
        if self._validation_due(progress):
            start = self.clock.seconds
            score = validation_score(Model(self.plan, trainer.method.predictor, self.device), self.validation)
            self.clock.reserve = self.clock.seconds - start
            self.journal.add({"validation_miou": score})
            line += f", validation mIoU {100 * score:.1f}"
            if score >= state.best_score:
                state.best, state.best_score = weights_of(trainer.method.predictor), score
        state.save(self.folder.checkpoint)
        self.journal.write()
        self._saved_progress, self._saved_at = progress, self.clock.seconds
        self.journal.say(line)

    def _finish(self, weights: Weights) -> Model:
        model = self._model(weights)
        if self.plan.inference.find_one_piece and self.plan.classes.background:
            deadline = math.inf if self.plan.budget.steps else self.plan.budget.total - 0.2
            cases = labelling.affordable(labelling.witnesses(self.cases), self.clock, 0.05, deadline)
            model.plan = self.plan.changed({"inference": {"one_piece": labelling.find_one_piece(model, cases)}})
        save_tensors(weights, self.folder.weights)
        model.plan.save(self.folder.plan)
        logger.info(f"Trained for {self.position.step} steps in {self.clock.seconds:.0f} s.")
        return model

    def _model(self, weights: Weights) -> Model:
        network = self.plan.build_network()
        network.load_state_dict(weights)
        return Model(self.plan, network, self.device)


def _crosses(before: float, now: float, parts: int) -> bool:
    return int(now * parts + 1e-9) > int(before * parts + 1e-9)
