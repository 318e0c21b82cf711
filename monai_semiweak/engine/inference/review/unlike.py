"""In which ways a scan is unlike those that a model was trained on, in words."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from monai_semiweak.engine.inference.review.training_scans import RARE, Span, TrainingScans, spans_text
from monai_semiweak.engine.inference.review.traits import Traits
from monai_semiweak.engine.plan import Plan

# Training zooms by less than a third, so a network has seen nothing at half or twice the size.
FACTOR = 2
# Channels seem swapped if swapping them back leaves less than this share of the distance to the training scans.
SWAPPED = 0.7
CT = "its values look like CT"


def differences(scan: Traits, plan: Plan, training: TrainingScans | None) -> list[str]:
    """Without `training`, only what the plan shows."""
    if training is None:
        return list(_from_plan(scan, plan))
    return [*_modality(scan, training), *_geometry(scan, training), *_looks(scan, training, plan.channels)]


def _modality(scan: Traits, training: TrainingScans) -> Iterator[str]:
    if scan.hounsfield and training.ct_share < RARE:
        yield CT
    elif not scan.hounsfield and training.ct_share > 1 - RARE:
        yield "its values are not the Hounsfield units of CT"
    if not scan.coloured and training.colour_share > 1 - RARE:
        yield "it is grey, or its channels are all the same"


def _geometry(scan: Traits, training: TrainingScans) -> Iterator[str]:
    usual = training.geometry.get(len(scan.spacing))
    if usual is None:
        yield "it is a volume, not a single picture" if len(scan.spacing) == 3 else "it is a single slice, not a volume"
    elif _outside(scan.spacing, usual.spacing):
        yield _spacing(scan) + (f", not {spans_text(usual.spacing)} mm" if usual.unit == "mm" else ", unlike theirs")
    elif _outside(scan.extent, usual.extent):
        own = f"{_sizes(scan.extent)} {'pixels' if scan.in_pixels else 'mm'}"
        yield f"its field of view is {own}, not {spans_text(usual.extent)} {usual.unit}"


def _looks(scan: Traits, training: TrainingScans, channels: Sequence[str]) -> Iterator[str]:
    if training.looks is None or len(training.looks.centre) != scan.looks.size:
        return
    distance, limit = training.looks.distance(scan.looks), training.limit or np.inf
    swaps = {}
    for one, other in itertools.combinations(range(len(channels)), 2):
        swapped = scan.looks.copy()
        swapped[[one, other]] = scan.looks[[other, one]]
        swaps[f"{channels[one]} and {channels[other]}"] = float(training.looks.distance(swapped))
    if swaps and min(swaps.values()) < min(SWAPPED * float(distance), limit):
        yield f"its channels {min(swaps, key=swaps.__getitem__)} seem swapped"
    elif distance > limit:
        yield "it shows other anatomy or contrast"


def _from_plan(scan: Traits, plan: Plan) -> Iterator[str]:
    steps = plan.preprocessing
    first = steps.normalisation[0]
    # The planner gives a fixed window to any channel in which it finds air.
    if scan.air and first.kind in ("zscore", "nonzero"):
        yield CT
    if spacing := [value for value in steps.spacing[-2:] if value]:
        # A plan's spacing may be coarser than its scans', but they are not much smaller than its patches.
        too_small = FACTOR * scan.extent[-1] < np.min(np.multiply(plan.sampling.patch[-2:], min(spacing)))
        if too_small or scan.spacing[0] > FACTOR * max(spacing):
            own = "it is a very small picture" if scan.in_pixels else _spacing(scan)
            yield own + f", but the model works at {min(spacing):.3g} mm" * (not scan.in_pixels)


def _spacing(scan: Traits) -> str:
    return "it has no spacing" if scan.in_pixels else f"its spacing is {_sizes(scan.spacing)} mm"


def _outside(values: np.ndarray, spans: Sequence[Span]) -> bool:
    return any(not low / FACTOR <= value <= high * FACTOR for value, (low, high) in zip(values, spans))


def _sizes(values: np.ndarray) -> str:
    return " x ".join(f"{float(f'{value:.3g}'):g}" for value in values)
