"""From a method's name to the stages that it runs."""

import math
from collections.abc import Collection, Mapping
from typing import Any

from monai_semiweak.annotations import Kind
from monai_semiweak.engine.plan import Budget, Plan, Stage
from monai_semiweak.errors import InputError
from monai_semiweak.methods import METHODS
from monai_semiweak.methods.options import options_of
from monai_semiweak.methods.weakly_supervised import EDGE_WEIGHT

WARM_START_SHARE = 0.4
STEPS_PER_MINUTE, STEPS_PER_MINUTE_IN_FLOAT32 = 600, 250
# Self-training draws this share of a batch for the annotation.
MASK_SHARE = 0.5
# By dimensions, the steps of a run that has one round. A 3D network takes longer to converge.
ROUND_STEPS = {2: 70, 3: 120}
MAX_ROUNDS, LEAST_STEPS_FOR_ROUNDS = 8, 240
NAMES = {
    Kind.MASK: "masks",
    Kind.BOX: "boxes",
    Kind.POINT: "points",
    Kind.IMAGE: "image-level labels",
    Kind.UNLABELLED: "unlabelled scans",
}


def check_method(method: str) -> None:
    try:
        _ = method == "auto" or METHODS[method]
    except InputError as error:
        raise InputError(str(error).replace("choose from", "choose from auto,")) from None


def stages_for(
    method: str,
    *,
    dense: bool = False,
    outlined: bool = True,
    dims: int = 3,
    steps: float = 6000,
    first_steps: float = math.inf,
) -> tuple[Stage, ...]:
    """
    Args:
        outlined: whether the annotation shows where every class ends, as scribbles and points do not.
        steps: about how many the budget allows.
        first_steps: the most that should precede self-training.
    """
    check_method(method)
    if method in ("auto", "self_training"):
        # A stage teaches the next only if it had time to converge, so both their number and their length grow.
        rounds = (
            min(int(math.sqrt(steps / ROUND_STEPS[dims])), MAX_ROUNDS)
            if steps >= LEAST_STEPS_FOR_ROUNDS and not dense
            else 0
        )
        rounds = max(rounds, int(method == "self_training"))
        share = rounds * first_steps / (steps - first_steps) if rounds and first_steps < steps / (rounds + 1) else 1.0
        first = Stage(method="supervised" if outlined else "weakly_supervised", share=share)
        return first, *[Stage(method="self_training", options={} if outlined else {"edges": EDGE_WEIGHT})] * rounds
    if METHODS[method].warm_start:
        return Stage(method="supervised", share=WARM_START_SHARE), Stage(method=method, share=1 - WARM_START_SHARE)
    return (Stage(method=method),)


def unused_annotation(stages: Collection[Stage], given: Collection[Kind]) -> list[str]:
    used = set().union(*(METHODS[stage.method].kinds for stage in stages))
    return [NAMES[kind] for kind in Kind if kind in given and kind not in used]


def with_method(plan: Plan, method: str, budget: Budget) -> Plan:
    """A finished plan, with another method's stages."""
    outlined = plan.stages[0].method != "weakly_supervised"
    steps = budget.steps or (budget.minutes or 0) * STEPS_PER_MINUTE
    stages = stages_for(method, outlined=outlined, dims=plan.spatial_dims, steps=steps)
    last = METHODS[stages[-1].method]
    sampling = {"mask_share": MASK_SHARE if last.offline_labels else None}
    changes = {"stages": stages, "budget": budget, "network": plan.network.with_head(last.head), "sampling": sampling}
    return plan.changed(changes)


def with_options(plan: Plan, options: Mapping[str, Mapping[str, Any]]) -> Plan:
    """`options`, by method, laid over those of its stages. Those of a method that does not run must be its defaults."""
    running = dict.fromkeys(stage.method for stage in plan.stages)
    for method, given in options.items():
        if method not in running and options_of(method, given) != options_of(method, {}):
            raise InputError(f"the options of {method} would have no effect, as this plan runs {', '.join(running)}")
    stages = [vars(stage) | {"options": stage.options | dict(options.get(stage.method, {}))} for stage in plan.stages]
    return plan.changed({"stages": stages})
