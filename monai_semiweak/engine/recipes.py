"""From a method's name to the stages that it runs."""

import math
from collections.abc import Collection

from monai_semiweak.annotations import Kind
from monai_semiweak.engine.plan import Stage
from monai_semiweak.errors import InputError
from monai_semiweak.methods import METHODS

WARM_START_SHARE = 0.4
MAX_ROUNDS = 8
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
    method: str, *, dense: bool = False, scribbles: bool = False, steps: float = 6000, first_steps: float = math.inf
) -> tuple[Stage, ...]:
    """`steps` is about how many the budget allows, and `first_steps` the most that should precede self-training."""
    check_method(method)
    if method in ("auto", "self_training"):
        # A stage teaches the next only if it had time to converge, so both their number and their length grow.
        rounds = min(int(math.sqrt(steps / 120)), MAX_ROUNDS) if steps >= 400 and not dense else 0
        rounds = max(rounds, int(method == "self_training"))
        # Scribbles never show an edge, and structures that are learned from them come out too large.
        options = {"sharpen": 4.0, "background": 2.0} if scribbles else {}
        share = rounds * first_steps / (steps - first_steps) if rounds and first_steps < steps / (rounds + 1) else 1.0
        return (Stage(method="supervised", share=share), *[Stage(method="self_training", options=options)] * rounds)
    if METHODS[method].warm_start:
        return Stage(method="supervised", share=WARM_START_SHARE), Stage(method=method, share=1 - WARM_START_SHARE)
    return (Stage(method=method),)


def unused_annotation(stages: Collection[Stage], given: Collection[Kind]) -> list[str]:
    used = set().union(*(METHODS[stage.method].kinds for stage in stages))
    return [NAMES[kind] for kind in Kind if kind in given and kind not in used]
