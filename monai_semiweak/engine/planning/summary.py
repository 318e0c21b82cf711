"""A plan in a few lines."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from monai_semiweak.annotations import Kind
from monai_semiweak.engine.inference.notices import post_processing
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.planning.fingerprint import Fingerprint
from monai_semiweak.engine.planning.planner import largest_labelled_extent
from monai_semiweak.engine.planning.recipes import unused_annotation
from monai_semiweak.engine.precision import precision


def describe(plan: Plan, device: torch.device) -> dict[str, str]:
    steps, sampling, geometry = plan.preprocessing, plan.sampling, plan.sampling.geometry
    total = sum(stage.share for stage in plan.stages)
    spacing = _times(f"{value:.3g}" if value else "as acquired" for value in steps.spacing[-plan.spatial_dims :])
    grid = f"resized to {_times(size or 'as acquired' for size in steps.size)}" if any(steps.size) else f"{spacing} mm"
    intensities = "/".join(dict.fromkeys(channel.kind for channel in steps.normalisation))
    mirrors = ", ".join(map(str, geometry.mirror_axes))
    return {
        "Model": f"{plan.spatial_dims}D {plan.network.name}",
        "Images": f"{grid}, {steps.orientation}, {intensities} intensities",
        "Batches": f"{sampling.batch_size} patches of {_times(sampling.patch)}, turned up to {geometry.rotation:g}°, "
        + (f"mirrored along axes {mirrors}" if mirrors else "not mirrored"),
        "Stages": " → ".join(f"{stage.method} {stage.share / total:.0%}" for stage in plan.stages),
        "Budget": f"{plan.budget} on {device} in {str(precision(device)).removeprefix('torch.')}, "
        f"{plan.optimiser.name} at {plan.optimiser.learning_rate:g}, seed {plan.seed}",
        "Labels": post_processing(plan) or "as the network predicts them",
    }


def remarks(plan: Plan, cases: Sequence[Fingerprint]) -> list[str]:
    """What the plan will make less use of than a user might think."""
    kinds = frozenset().union(*(case.kinds for case in cases))
    method, found = plan.stages[-1].method, []
    if plan.fill_boxes is True:
        found.append("There are no masks, so boxes are filled and learned as coarse masks.")
    elif plan.fill_boxes:
        names = ", ".join(plan.classes.names[label] for label in plan.fill_boxes)
        found.append(f"There are no masks of {names}, so those boxes are filled and learned as coarse masks.")
    kinds -= {Kind.BOX} if plan.fill_boxes else set()
    if unused := unused_annotation(plan.stages, kinds):
        found.append(f"{method} does not learn from the {' or '.join(unused)} in this data.")
    if Kind.IMAGE in kinds and not unused_annotation(plan.stages, {Kind.IMAGE}):
        native = np.median([case.spacing for case in cases], 0)
        spacing = np.array([target or own for target, own in zip(plan.preprocessing.spacing, native)])
        if (largest_labelled_extent(cases) / spacing > np.add((1, *plan.sampling.patch)[-3:], 0.5)).any():
            found.append("Image-level labels cover more than a patch, so they only rule out the classes they omit.")
    return found


def _times(values: Iterable[object]) -> str:
    return " × ".join(map(str, values))
