"""Runs a plan's stages, from the start or from a checkpoint."""

from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np
import torch
from ignite.engine import Events

from monai_semiweak.data.patches.cache import CachedCase
from monai_semiweak.data.patches.sampler import PseudoLabel
from monai_semiweak.engine.checkpoint import Checkpoint
from monai_semiweak.engine.evaluation.validation import validation_score
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.run_folder import RunFolder
from monai_semiweak.engine.training.clock import Clock
from monai_semiweak.engine.training.distributed import share
from monai_semiweak.engine.training.fit import fits_worse, lost_classes, measure_fit, missed_classes
from monai_semiweak.engine.training.outlining import Outlining
from monai_semiweak.engine.training.progress import Diverged, Progress
from monai_semiweak.engine.training.pseudo_labels import affordable, pseudo_label
from monai_semiweak.engine.training.stage_inputs import StageInputs
from monai_semiweak.engine.training.trainer import STAGE_STREAM, Handler, StageTrainer
from monai_semiweak.engine.weights import Weights, save_tensors, weights_of
from monai_semiweak.log import logger
from monai_semiweak.methods import METHODS

CHECKPOINTS = 10
MAX_SECONDS_BETWEEN_CHECKPOINTS = 600
WITNESSES = 6
# On a few validation cases, two equally good networks differ by this much.
VALIDATION_NOISE = 0.02


class Stages:
    """`on_step` and `handlers` are those of `train`."""

    def __init__(
        self,
        state: Checkpoint,
        cases: Sequence[CachedCase],
        validation: Sequence[CachedCase],
        folder: RunFolder,
        device: torch.device,
        on_step: Callable[[float], None] | None = None,
        handlers: Sequence[Handler] = (),
        outlining: Outlining | None = None,
    ) -> None:
        self.state, self.plan, self.position = state, state.plan, state.position
        self.cases, self.validation, self.outlining = cases, validation, outlining
        self.folder, self.device, self.on_step, self.handlers = folder, device, on_step, handlers
        self.clock = Clock(self.plan, self.position)
        self.progress = Progress(self.clock, state.history, folder.metrics, folder.events)
        self._saved_progress, self._saved_at = self.clock.run_progress, self.clock.seconds

    def train(self) -> Model:
        with closing(self.progress), torch.random.fork_rng(devices=[self.device] if self.device.type == "cuda" else []):
            weights, fit = self._kept(self._train_stage())
            while self.position.stage + 1 < len(self.plan.stages):
                self.state.begin_next_stage(weights, fit)
                self._save()
                weights, fit = self._kept(self._train_stage())
            self._save()
            return self._finish(weights, fit)

    def _train_stage(self) -> Weights:
        offline = METHODS[self.plan.stages[self.position.stage].method].offline_labels
        labels = self._pseudo_labels() if offline else None
        revised = {case.name: case for case in labels or ()}
        cases = [revised.get(case.name, case) for case in self.cases]
        trainer = share(StageInputs(self.state, cases, labels)).trainer(self.clock, self.device)
        trainer.attach(self.handlers)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)
        self._validated_progress = self.clock.stage_progress
        trainer.run()
        if trainer.state.iteration:
            self.state.rejected.pop(self.position.stage, None)
            if trainer.method.remeasures:
                trainer.remeasure_statistics()
            self._take_stock(trainer, validate=bool(self.validation))
        return self.state.best or weights_of(trainer.method.predictor.bare())

    def _kept(self, weights: Weights) -> tuple[Weights, list[float]]:
        """The stage's weights and their fit, or the earlier ones if it was a round that made things worse."""
        state, plan, number = self.state, self.plan, self.position.stage
        plain = plan.changed({"inference": {"turns": 0, "mirror_axes": (), "neighbour_weight": 0, "one_piece": ()}})
        fit = measure_fit(self._model(weights, plain), self.cases)
        if plan.stages[number].method != "self_training" or not state.inherited:
            return weights, fit
        if lost := lost_classes(state.inherited_fit, fit, plan.classes):
            state.rejected[number] = f"Round {number} of self-training lost {', '.join(lost)}, so it was not kept."
            logger.info(state.rejected[number])
        elif fits_worse(state.inherited_fit, fit) or 0 <= state.best_score < state.inherited_score - VALIDATION_NOISE:
            logger.info(f"Round {number} of self-training did worse on the annotation, so it was not kept.")
        else:
            return weights, fit
        return state.inherited, state.inherited_fit

    def _pseudo_labels(self) -> dict[CachedCase, PseudoLabel]:
        stages, number = self.plan.stages, self.position.stage
        order = np.random.default_rng((self.plan.seed, number, STAGE_STREAM)).permutation(len(self.cases))
        shuffled, labelled = [self.cases[n] for n in order.tolist()], set(self.state.labelled)
        # Annotated cases say which classes come in one piece, so some come first.
        shuffled = list(dict.fromkeys([case for case in shuffled if case.annotated][:WITNESSES] + shuffled))
        again = [case for case in shuffled if case.name in labelled]
        length = stages[number].share / sum(stage.share for stage in stages[:number])
        chosen = again or affordable(shuffled, self.clock, 0.3 * length, self.clock.deadline(0.3))
        start = self.clock.seconds
        teacher = self._model(self.state.inherited or {}, self.plan.for_teaching)
        labels = pseudo_label(teacher, chosen, self.folder.cache.absolute() / "labels", self.outlining)
        self.state.labelled = [case.name for case in labels]
        logger.info(f"Model-labelled {len(labels)} of {len(self.cases)} cases in {self.clock.seconds - start:.1f} s.")
        return labels

    def _after_step(self, trainer: StageTrainer) -> None:
        self.progress.record(trainer.losses, trainer.learning_rate)
        progress = self.clock.stage_progress
        validate = bool(self.validation) and _crosses(self._validated_progress, progress, self.plan.validations)
        overdue = self.clock.seconds - self._saved_at > MAX_SECONDS_BETWEEN_CHECKPOINTS
        # The end of a stage is validated and saved anyway.
        if progress < 1 and (validate or overdue or _crosses(self._saved_progress, self.clock.run_progress)):
            self._take_stock(trainer, validate)
            self._save()
        if self.on_step:
            self.on_step(self.clock.run_progress)

    def _take_stock(self, trainer: StageTrainer, validate: bool) -> None:
        """Bring the checkpoint's state up to this step."""
        state = self.state
        self.progress.close_row()
        state.method, state.optimizer = weights_of(trainer.method), trainer.optimizer_state()
        if not all(tensor.isfinite().all() for tensor in state.method.values()):
            raise Diverged(self.position.step)
        if validate:
            self._validated_progress, start = self.clock.stage_progress, self.clock.seconds
            score = validation_score(Model(self.plan, trainer.method.predictor.bare(), self.device), self.validation)
            self.clock.reserve = self.clock.seconds - start
            self.progress.add({"validation_miou": score})
            if score >= state.best_score:
                state.best, state.best_score = weights_of(trainer.method.predictor.bare()), score
        self.progress.say()

    def _save(self) -> None:
        self._saved_progress, self._saved_at = self.clock.run_progress, self.clock.seconds
        self.state.save(self.folder.checkpoint)
        self.progress.write()

    def _finish(self, weights: Weights, fit: list[float]) -> Model:
        plan = self.plan.changed({"failures": [*missed_classes(fit, self.plan.classes), *self.state.rejected.values()]})
        # Only a finished model is ever written, so a run that stops while it is extended still has its old one.
        save_tensors(weights, self.folder.weights)
        plan.save(self.folder.plan)
        logger.info(f"Trained for {self.position.step} steps in {self.clock.seconds:.0f} s.")
        return self._model(weights, plan)

    def _model(self, weights: Weights, plan: Plan) -> Model:
        network = plan.build_network()
        network.load_state_dict(weights)
        return Model(plan, network, self.device)


def _crosses(before: float, now: float, parts: int = CHECKPOINTS) -> bool:
    return int(now * parts + 1e-9) > int(before * parts + 1e-9)
