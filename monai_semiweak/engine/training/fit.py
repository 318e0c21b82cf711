"""Whether a model finds each class in its own annotation. That is no estimate of accuracy, but it shows failure."""

from collections.abc import Iterator, Sequence

import numpy as np

from monai_semiweak.annotations import Kind, Region
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.patches.cache import CachedCase
from monai_semiweak.engine.evaluation.validation import annotated_confusion
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.engine.metrics import defined_mean, dice
from monai_semiweak.engine.plan import Plan

# A class that scores less is not found.
FOUND = 0.3
# A round fits the annotation a little less well than a network that learned nothing else. This much less is a fault.
WORSE = 0.15
# One class is judged on less annotation, and is lost if it falls by this much, or out of `FOUND`.
LOST = 0.35
# Shared among the classes.
VIEWS = {2: 48, 3: 12}


def measure_fit(model: Model, cases: Sequence[CachedCase]) -> list[float]:
    """For each foreground class, Dice on a sample of its marks, or else the share of its presences that are found.

    NaN for a class that no annotation shows.
    """
    plan, scores = model.plan, []
    count = max(VIEWS[plan.spatial_dims] // len(plan.classes.foreground), 2)
    anchors = {case: case.anchors for case in cases if case.stored.anchors}
    for label in plan.classes.foreground:
        marks = [
            (case, Region.voxel(row[1:])) for case, rows in anchors.items() for row in rows[rows[:, 0] == label][::8]
        ]
        if marks:
            counts = [
                annotated_confusion(model.labels(case.image[:, *view.key]), case.annotation.crop(view))
                for case, view in dict.fromkeys((case, _around(mark, case, plan)) for case, mark in _some(marks, count))
            ]
            scores.append(float(dice(np.sum(counts, 0))[label]))
        else:
            presences = _strongest_presences(cases, label)
            found = [_finds(model, case, region, label) for case, region in _some(presences, min(count, 6))]
            scores.append(float(np.mean(found)) if found else np.nan)
    return scores


def lost_classes(before: Sequence[float], after: Sequence[float], classes: Classes) -> list[str]:
    names = [classes.names[label] for label in classes.foreground]
    return [name for name, old, new in zip(names, before, after) if new < old - (WORSE if new < FOUND else LOST)]


def fits_worse(before: Sequence[float], after: Sequence[float]) -> bool:
    return bool(defined_mean([old - new for old, new in zip(before, after)] or [0]) > WORSE)


def missed_classes(fit: Sequence[float], classes: Classes) -> Iterator[str]:
    for label, score in zip(classes.foreground, fit):
        name = classes.names[label]
        if np.isnan(score):
            yield f"The model does not know {name}, since no annotation shows it. Outline it on a few slices."
        elif score < FOUND:
            yield (
                f"The model cannot find {name} even where it was annotated (score {100 * score:.0f} of 100). "
                "Check that annotation, train for longer, or outline it on more slices."
            )


def _strongest_presences(cases: Sequence[CachedCase], label: int) -> list[tuple[CachedCase, Region]]:
    own = [(case, one) for case in cases for one in case.stored.presences if one.label == label]
    strongest = Kind.strongest(one.kind for _, one in own)
    return [(case, one.region) for case, one in own if one.kind is strongest]


def _some(places: list[tuple[CachedCase, Region]], count: int) -> list[tuple[CachedCase, Region]]:
    """Evenly spread, and the same every time, so that two models can be compared."""
    return [places[index] for index in np.unique(np.linspace(0, len(places) - 1, min(count, len(places)), dtype=int))]


def _around(region: Region, case: CachedCase, plan: Plan) -> Region:
    """The region with the context that the network is used to."""
    patch = np.array(plan.sampling.patch)
    size = np.maximum((1, *2 * patch) if plan.spatial_dims == 2 else 3 * patch // 2, region.shape).clip(max=case.shape)
    start = ((np.add(region.start, region.stop) - size) // 2).clip(0, case.shape - size)
    return Region(tuple(start.tolist()), tuple((start + size).tolist()))


def _finds(model: Model, case: CachedCase, region: Region, label: int) -> bool:
    view = _around(region, case, model.plan)
    return bool((model.labels(case.image[:, *view.key])[region.relative_to(view.start).key] == label).any())
