"""From a method's name to the stages that it runs."""

import math
from collections.abc import Collection

from monai_semiweak.annotations import Kind
from monai_semiweak.engine.plan import Stage
from monai_semiweak.errors import InputError
from monai_semiweak.methods import METHODS
from monai_semiweak.methods.weakly_supervised import EDGE_WEIGHT

WARM_START_SHARE = 0.4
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
    if method != "auto" and method not in METHODS:
        raise InputError(f"unknown method {method!r}; choose from auto, {', '.join(METHODS)}")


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
