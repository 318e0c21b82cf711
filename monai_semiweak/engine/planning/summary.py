"""A plan in a few lines."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch

from monai_semiweak.annotations import Kind
from monai_semiweak.engine.inference.notices import post_processing
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.planning.fingerprint import Fingerprint
from monai_semiweak.engine.planning.planner import largest_labelled_extent
from monai_semiweak.engine.planning.recipes import unused_annotation
from monai_semiweak.log import counted

BRIGHTNESS = {
    "zscore": "the brightness of each scan is standardised",
    "nonzero": "the brightness of each scan is standardised, apart from its blank surroundings",
    "fixed": "values from {:.0f} to {:.0f} are seen, as in a CT window",
    "mixed": "CT is seen from {:.0f} to {:.0f} HU, and the brightness of other scans is standardised",
    "none": "values are kept as they are",
    "rescale": "each scan's values are brought to between 0 and 1",
    "rgb": "values are divided by 255",
}
METHOD_WORDS = {"supervised": "learning from your annotation", "weakly_supervised": "learning from your annotation"}


def describe(plan: Plan, device: torch.device, in_pixels: bool = False) -> dict[str, str]:
    """For a clinician: the plan's file has the rest. `in_pixels` says that the scans have no spacing."""
    sampling, geometry, flat = plan.sampling, plan.sampling.geometry, plan.spatial_dims == 2
    windows = (BRIGHTNESS[channel.kind].format(*channel.window) for channel in plan.preprocessing.normalisation)
    variations = [f"turned by up to {geometry.rotation:g}°"] * bool(geometry.rotation)
    variations += ["mirrored"] * bool(geometry.mirror_axes)
    place = "the processor (CPU)" if device.type == "cpu" else f"the graphics card ({device})"
    folds = f", after as much again for {plan.folds}-fold cross-validation" * bool(plan.folds)
    return {
        "Model": f"a {plan.spatial_dims}D network ({plan.network.name}) that sees "
        + ("one slice or picture at a time" if flat else "many slices at once")
        + (f", helped by the pretrained encoder {plan.encoder.name}" if plan.encoder else ""),
        "Images": "; ".join([_resolution(plan, in_pixels), *dict.fromkeys(windows)]),
        "Examples": f"patches of {_times(sampling.patch)} {'pixels' if flat else 'voxels'}, "
        + ", ".join([f"{sampling.batch_size} at a time", *variations]),
        "Stages": ", then ".join(_stages(plan)),
        "Budget": f"{plan.budget} on {place}{folds}",
        "Labels": post_processing(plan) or "as the network predicts them",
    }


def _resolution(plan: Plan, in_pixels: bool) -> str:
    size, spacing = plan.preprocessing.size, plan.preprocessing.spacing[-plan.spatial_dims :]
    if any(size):
        return f"resized to {_times(one or 'any' for one in size[-plan.spatial_dims :])} pixels"
    if not any(spacing) or (in_pixels and set(spacing) <= {None, 1}):
        return "kept at their own size"
    if in_pixels:
        return f"scaled to {1 / max(filter(None, spacing)):.0%} of their size"
    return f"resampled to {_times(f'{one:.3g} mm' if one else 'their own spacing' for one in spacing)}"


def _stages(plan: Plan) -> Iterator[str]:
    if plan.prompt_model:
        yield f"outlining boxes and points with a pretrained model ({plan.prompt_model})"
    total = sum(stage.share for stage in plan.stages)
    for method, stages in itertools.groupby(plan.stages, lambda stage: stage.method):
        shares = [stage.share / total for stage in stages]
        words = METHOD_WORDS.get(method, f"the method {method}")
        if method == "self_training":
            words = f"{counted(len(shares), 'round')} of self-training on its own predictions"
        yield words + f" ({sum(shares):.0%})" * (len(shares) < len(plan.stages))


def remarks(plan: Plan, cases: Sequence[Fingerprint]) -> list[str]:
    """What the plan will make less use of than a user might think."""
    kinds = frozenset().union(*(case.kinds for case in cases))
    method, found = plan.stages[-1].method, []
    if plan.fill_boxes is True:
        found.append("There are no masks, so boxes are filled and learned as coarse masks.")
    elif plan.fill_boxes:
        names = ", ".join(plan.classes.names[label] for label in plan.fill_boxes)
        found.append(f"There are no masks of {names}, so those boxes are filled and learned as coarse masks.")
    kinds -= {Kind.BOX, Kind.POINT} if plan.prompt_model else {Kind.BOX} if plan.fill_boxes else set()
    if unused := unused_annotation(plan.stages, kinds):
        short = plan.method == "auto" and len(plan.stages) == 1
        cause = "So short a run" if short else f"The method {method}"
        found.append(f"{cause} does not learn from the {' or '.join(unused)} in this data.")
    if Kind.IMAGE in kinds and not unused_annotation(plan.stages, {Kind.IMAGE}):
        native = np.median([case.spacing for case in cases], 0)
        spacing = np.array([target or own for target, own in zip(plan.preprocessing.spacing, native)])
        if (largest_labelled_extent(cases) / spacing > np.add((1, *plan.sampling.patch)[-3:], 0.5)).any():
            found.append("Image-level labels cover more than a patch, so they only rule out the classes they omit.")
    return found


def _times(values: Iterable[object]) -> str:
    return " × ".join(map(str, values))
