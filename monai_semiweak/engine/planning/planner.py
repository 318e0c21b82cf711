"""Chooses a plan from the data, its annotation, the device and the budget. It times nothing."""

import math
import statistics
from collections.abc import Sequence

import numpy as np
import torch

from monai_semiweak.annotations import Kind
from monai_semiweak.augmentation.intensity import Jitter
from monai_semiweak.augmentation.spatial import Geometry
from monai_semiweak.augmentation.views import Strong
from monai_semiweak.data.dataset import Dataset
from monai_semiweak.data.patches.cache import Filled
from monai_semiweak.data.patches.preprocessing import Preprocessing
from monai_semiweak.data.patches.sampler import Sampling
from monai_semiweak.engine.hardware import planned_as
from monai_semiweak.engine.network import Network
from monai_semiweak.engine.plan import Budget, Inference, Optimiser, Plan
from monai_semiweak.engine.planning.fingerprint import Fingerprint, Structure, best_annotated, drawn_cases
from monai_semiweak.engine.planning.intensities import normalisations
from monai_semiweak.engine.planning.recipes import MASK_SHARE, STEPS_PER_MINUTE, STEPS_PER_MINUTE_IN_FLOAT32, stages_for
from monai_semiweak.engine.planning.resolution import THICK_SLICES, Scans, annotated_axis, fit_patch, whole
from monai_semiweak.engine.planning.symmetry import mirror_axes, mirroring
from monai_semiweak.engine.precision import precision
from monai_semiweak.methods import METHODS

# Two CPU cores take about ten such steps a second in bfloat16, and so does a modest GPU with its larger ones.
CPU_BATCH_VOXELS, GPU_BATCH_VOXELS = 125_000, 2_000_000
# By device and dimensions. Many small patches make a steadier step than a few large ones.
PATCHES_A_BATCH = {"cpu": {2: 12, 3: 2}, "cuda": {2: 24, 3: 2}}
# Of a window. For a volume that is 16 voxels, which score within a point of a single window.
OVERLAP = {2: 0.25, 3: 0.125}
# A scan is predicted in further views until they hold this many voxels: half a second on two cores.
VOXELS_OF_ALL_VIEWS, MAX_TURNS = 3_000_000, 4
# A new network starts at about twelve to one for the background, so that a structure needs evidence.
BACKGROUND_BIAS = 2.5
CLASS_BALANCE = 0.5
# A network that is left with a few slices for longer learns them by heart, and misses the parts that they do not show.
FIRST_STAGE_EPOCHS, LEAST_FIRST_STEPS = 60, 150
# A stage with fewer steps gets a higher learning rate, by at most this factor. A 3D batch is too noisy for any.
LONG_STAGE, MAX_HASTE = 1200, {2: 2, 3: 1}
ADAMW_FACTOR = 4.0
NEIGHBOUR_WEIGHT = 0.2
WINDOW_VOXELS = {2: 512**2, 3: 128**3}
WEAK_JITTER = Jitter(brightness=0.2, contrast=0.2, shift=0.2, gamma=0.3, sharpness=0.5, shading=0.2, noise=0.1)


def make_plan(
    dataset: Dataset,
    cases: Sequence[Fingerprint],
    method: str,
    budget: Budget,
    device: torch.device,
    dims: int | None = None,
) -> Plan:
    """`dims` overrules the choice between a 2D and a 3D network."""
    steps = expected_steps(budget, device)
    batch_voxels, foreground = _batch_voxels(device, steps), dataset.classes.foreground
    patch_voxels = {own: batch_voxels / count for own, count in PATCHES_A_BATCH[planned_as(device)].items()}

    # Annotated slices are the network's slices, whichever way they were cut.
    turned = annotated_axis(cases) if Scans.of(cases, foreground).anisotropy < THICK_SLICES else None
    cases = [case.with_first_axis(turned or 0) for case in cases]
    scans = Scans.of(cases, foreground)
    dims = dims or scans.dims(patch_voxels[3], steps * batch_voxels / len(foreground))
    spacing = scans.working_spacing(dims, patch_voxels[dims])
    shape = scans.extent[-dims:] / spacing
    levels = 4 if dims == 2 or planned_as(device) != "cpu" else 3
    patch, strides, unit = fit_patch(shape, spacing, patch_voxels[dims], levels)

    best = best_annotated(cases, foreground)
    annotated_voxels = sum(case.annotated_slices[0] for case in drawn_cases(cases)) * shape[-2:].prod()
    # Of a 3D patch, one slice is annotated.
    seen_a_step = batch_voxels / (patch[0] if dims == 3 else 1)
    stages = stages_for(
        method,
        dense=all(case.dense for case in cases),
        outlined=all(2 * sum(one.outlined for one in seen) >= len(seen) for seen in best.values()),
        dims=dims,
        steps=steps,
        first_steps=max(FIRST_STAGE_EPOCHS * annotated_voxels / seen_a_step, LEAST_FIRST_STEPS),
    )
    last = METHODS[stages[-1].method]
    # Rounds of self-training only filter by image-level labels, so there it is the first stage that counts.
    asking = METHODS[stages[0].method] if last.offline_labels else last
    kinds = frozenset().union(*(case.kinds for case in cases)) & asking.kinds
    if Kind.IMAGE in kinds:
        entire = np.maximum(np.ceil(largest_labelled_extent(cases)[-dims:] / spacing / unit - 1e-6) * unit, patch)
        # Where other weak annotation shares the batch, whole views must leave room for it.
        if (4 if kinds & {Kind.BOX, Kind.POINT} else 2) * entire.prod() <= 1.1 * batch_voxels:
            patch = entire

    width = 16 if planned_as(device) == "cpu" else 32
    stage_voxels = steps * batch_voxels / len(stages)
    scan_voxels = shape.prod() * (scans.slices if dims == 2 else 1)
    turns = _turns(min(VOXELS_OF_ALL_VIEWS, stage_voxels / 20) / scan_voxels)
    plan = Plan(
        classes=dataset.classes,
        channels=dataset.channels,
        method=method,
        budget=budget,
        stages=stages,
        preprocessing=Preprocessing(
            normalisation=normalisations(dataset, cases),
            orientation=statistics.mode(case.orientation for case in cases) if turned else Preprocessing.orientation,
            thick_axis_first=scans.anisotropy > 1.5 and not turned,
            spacing=(float(spacing[0]) if dims == 3 else None, float(spacing[-2]), float(spacing[-1])),
        ),
        sampling=Sampling(
            patch=whole(patch),
            batch_size=int(np.clip(batch_voxels // patch.prod(), 2, 32)),
            foreground=0.7 if dims == 2 else 0.5,
            mask_share=MASK_SHARE if last.offline_labels else None,
            geometry=Geometry(zoom=0.3 if dims == 2 else 0.2, stretch=0.15 if dims == 2 else 0.1, prob=0.8),
            jitter=WEAK_JITTER,
        ),
        strong=Strong(cutout_size=whole(np.maximum(patch // 4, 1))),
        network=Network(
            channels=tuple(min(width << level, 8 * width) for level in range(len(strides) + 1)),
            strides=strides,
            head=last.head,
        ),
        optimiser=Optimiser(
            learning_rate=round(
                Optimiser().learning_rate * np.clip((LONG_STAGE * len(stages) / steps) ** 0.5, 1, MAX_HASTE[dims]), 4
            ),
            adamw_factor=ADAMW_FACTOR,
        ),
        class_balance=CLASS_BALANCE,
        background_bias=BACKGROUND_BIAS if dataset.classes.background else 0,
        fill_boxes=classes_to_fill(cases, best, method),
        max_validation_cases=max(int(0.15 * stage_voxels / scan_voxels / (1 + turns)), 1),
        inference=Inference(
            window=whole(np.maximum(patch, WINDOW_VOXELS[dims] ** (1 / dims) // unit * unit + unit * (dims == 3))),
            overlap=OVERLAP[dims],
            turns=turns,
            teacher_turns=min(_turns(0.7 * stage_voxels / scan_voxels / len(cases)), turns),
            neighbour_weight=NEIGHBOUR_WEIGHT
            if dims == 2 and dataset.classes.background and scans.runs_through_slices
            else 0,
        ),
    )
    return plan.changed(mirroring(mirror_axes(cases, dataset.classes), dims))


def expected_steps(budget: Budget, device: torch.device) -> float:
    pace = STEPS_PER_MINUTE_IN_FLOAT32 if precision(device) is torch.float32 else STEPS_PER_MINUTE
    return budget.steps or (budget.minutes or 0) * pace


def largest_labelled_extent(cases: Sequence[Fingerprint]) -> np.ndarray:
    """In millimetres, what a view must span for every image-level label to hold in it."""
    return np.max([shape * case.spacing for case in cases for shape in case.labelled_shapes], 0)


def classes_to_fill(cases: Sequence[Fingerprint], best: dict[int, list[Structure]], method: str) -> Filled:
    if not any(Kind.MASK in case.kinds for case in cases):
        return True
    if method not in ("auto", "self_training"):  # The others have their own use for boxes, or none by design.
        return False
    return tuple(label for label, seen in best.items() if seen[0].kind is Kind.BOX) or False


def _batch_voxels(device: torch.device, steps: float) -> float:
    if device.type == "cuda":
        return GPU_BATCH_VOXELS * min(torch.cuda.get_device_properties(device).total_memory / 8e9, 1)
    # In a long run, larger patches do more good than more steps.
    return CPU_BATCH_VOXELS * float(np.clip(math.sqrt(steps / 9000), 1, 4))


def _turns(views: float) -> int:
    """How many of these views can be turned ones, which come in pairs."""
    return int(np.clip((views - 1) // 2 * 2, 0, MAX_TURNS))
