from __future__ import annotations

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.weights import Weights, load_tensors, save_tensors
from monai_semiweak.errors import InputError

VERSION = 2


@dataclass
class Position:
    """`stage_start` is in the budget's unit. It is None until the stage has taken its first step.

    `preparation` is the seconds that pretrained models took before the first step. The stages share the rest.
    """

    stage: int = 0
    step: int = 0
    seconds: float = 0.0
    stage_start: float | None = None
    preparation: float = 0.0


@dataclass
class Checkpoint:
    """All that a run needs to go on, as tensors and plain values.

    Attributes:
        data: a digest of the cases, to notice when they change.
        inherited: the weights that the stage started from, and whose predictions it may learn.
        labelled: the cases that there was time to predict for the stage.
        best, best_score: the stage's best weights on the validation cases so far.
        inherited_fit, inherited_score: how well `inherited` fits each class's annotation, and the validation cases.
        rejected: by stage, the report on a round that lost a class.
        history: the rows of `metrics.csv`.
        patients: all who were ever trained on, and so must never be scored.
        scores: those of the finished run.
    """

    plan: Plan
    data: str
    position: Position = field(default_factory=Position)
    method: Weights | None = None
    optimizer: dict[str, Any] | None = None
    inherited: Weights | None = None
    labelled: list[str] = field(default_factory=list)
    best: Weights | None = None
    best_score: float = -1.0
    inherited_fit: list[float] = field(default_factory=list)
    inherited_score: float = -1.0
    rejected: dict[int, str] = field(default_factory=dict)
    history: list[dict[str, Any]] = field(default_factory=list)
    patients: list[str] = field(default_factory=list)
    scores: dict[str, dict[str, Any]] = field(default_factory=dict)
    finished: bool = False

    def begin_next_stage(self, weights: Weights, fit: list[float]) -> None:
        if weights is not self.inherited:
            self.inherited, self.inherited_fit, self.inherited_score = weights, fit, self.best_score
        self.position.stage, self.position.stage_start, self.labelled = self.position.stage + 1, None, []
        self.method, self.optimizer, self.best, self.best_score = None, None, None, -1.0

    def save(self, path: Path) -> None:
        plain = {"version": VERSION, "plan": self.plan.model_dump(mode="json"), "position": asdict(self.position)}
        save_tensors(vars(self) | plain, path)

    @classmethod
    def load(cls, path: Path) -> Checkpoint:
        stored = load_tensors(path)
        # Version 2 added fields, whose defaults say that nothing is known of earlier stages.
        if stored.pop("version", None) not in (1, VERSION):
            raise InputError(f"{path} was written by a newer monai_semiweak; upgrade to resume it")
        stored.update(plan=Plan.parse(stored["plan"], path), position=Position(**stored["position"]))
        return cls(**stored)
