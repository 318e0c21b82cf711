"""Where a run stands in its budget, whether that is counted in steps or in seconds."""

import math
import time

from monai_semiweak.engine.checkpoint import Position
from monai_semiweak.engine.plan import Plan

# Of a budget in minutes, the share kept for what follows the last step.
CLOSING_SHARE = 0.025


def charge(position: Position, seconds: float) -> None:
    """Count work that was done before the clock started."""
    position.seconds += seconds
    position.preparation += seconds * (position.step == 0)


class Clock:
    def __init__(self, plan: Plan, position: Position) -> None:
        self.plan, self.position = plan, position
        self.reserve = 0.0
        self._zero = time.monotonic() - position.seconds

    @property
    def seconds(self) -> float:
        self.position.seconds = time.monotonic() - self._zero
        return self.position.seconds

    @property
    def spent(self) -> float:
        return self.position.step if self.plan.budget.steps else self.seconds

    @property
    def run_progress(self) -> float:
        return min(self.spent / self.plan.budget.total, 1)

    @property
    def stage_end(self) -> float:
        budget, shares, stage = self.plan.budget, [stage.share for stage in self.plan.stages], self.position.stage
        start = 0 if budget.steps else min(self.position.preparation, budget.total)
        end = start + (budget.total - start) * sum(shares[: stage + 1]) / sum(shares)
        if budget.steps:
            return min(max(round(end), stage + 1), budget.steps - (len(shares) - 1 - stage))
        return end * (1 - CLOSING_SHARE) - self.reserve

    @property
    def stage_progress(self) -> float:
        start = self.position.stage_start
        if start is None:
            return 0
        return min((self.spent - start) / (self.stage_end - start), 1) if self.stage_end > start else 1

    def deadline(self, share_of_stage: float) -> float:
        """When, in `seconds`, work that may take this share of what is left of the stage has to stop."""
        return math.inf if self.plan.budget.steps else self.seconds + share_of_stage * (self.stage_end - self.seconds)
