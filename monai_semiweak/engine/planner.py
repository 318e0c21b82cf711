"""Chooses a plan from the data, its annotation, the device and the budget. It times nothing."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from monai_semiweak.annotations import Kind
from monai_semiweak.data.dataset import Dataset
from monai_semiweak.data.preprocessing import Normalisation, Preprocessing
from monai_semiweak.data.sampler import Sampling
from monai_semiweak.engine.fingerprint import Fingerprint
from monai_semiweak.engine.hardware import precision
from monai_semiweak.engine.plan import Budget, Inference, Network, Plan
from monai_semiweak.engine.recipes import stages_for
from monai_semiweak.engine.symmetry import mirror_axes
from monai_semiweak.methods import METHODS
from monai_semiweak.transforms.intensity import Jitter
from monai_semiweak.transforms.spatial import Geometry
from monai_semiweak.transforms.views import Strong

# Slices this many times thicker than their pixels share too little for 3D kernels to pay.
THICK_SLICES = 3
# Two CPU cores take about ten such steps a second in bfloat16, and so does a modest GPU with its larger ones.
CPU_BATCH_VOXELS, GPU_BATCH_VOXELS = 125_000, 2_000_000
STEPS_PER_MINUTE, STEPS_PER_MINUTE_IN_FLOAT32 = 600, 250
# The share of each side of a scan that a patch should show.
PATCH_SPAN = 0.4
# A scan is predicted in further views until they hold this many voxels: half a second on two cores.
VOXELS_OF_ALL_VIEWS, MAX_TURNS = 3_000_000, 4
# Little marked background leaves whole tissues unseen. At even odds a network guesses structures there, and
# self-training grows them, so it starts at about 50 to 1. With more, that would only make lesions come out too small.
BACKGROUND_BIAS, LITTLE_BACKGROUND = 4.0, 100_000
# A network that is left with a few slices for longer learns them by heart, and misses the parts that they do not show.
BACKGROUND_A_STEP, LEAST_FIRST_STEPS = 50, 200
WINDOW_VOXELS = {2: 512**2, 3: 128**3}
WEAK_JITTER = Jitter(brightness=0.2, contrast=0.2, shift=0.2, gamma=0.3, sharpness=0.5, shading=0.2, noise=0.1)


def make_plan(
    dataset: Dataset, cases: Sequence[Fingerprint], method: str, budget: Budget, device: torch.device
) -> Plan:
    kinds = frozenset().union(*(case.kinds for case in cases))
    pace = STEPS_PER_MINUTE_IN_FLOAT32 if precision(device) is torch.float32 else STEPS_PER_MINUTE
    steps = budget.steps or (budget.minutes or 0) * pace
    marks = [scribbled for case in cases for scribbled in case.scribbled]
    dense, scribbles = all(case.dense for case in cases), 2 * sum(marks) > len(marks) and dataset.classes.background
    marked_background = sum(case.background_voxels for case in cases)
    partly_marked = dataset.classes.background and Kind.MASK in kinds and not dense
    unseen_tissue = partly_marked and marked_background < LITTLE_BACKGROUND
    few_slices = unseen_tissue and not scribbles
    first_steps = max(marked_background / BACKGROUND_A_STEP, LEAST_FIRST_STEPS) if few_slices else math.inf
    stages = stages_for(method, dense=dense, scribbles=scribbles, steps=steps, first_steps=first_steps)
    method_type = METHODS[stages[-1].method]

    native = np.median([case.spacing for case in cases], 0)
    extent = np.median([case.spacing * case.shape for case in cases], 0)
    thickness = native[0] / native[1:].max()
    dims = 2 if thickness >= THICK_SLICES or extent[0] / native[0] < 8 else 3
    batch_voxels = _batch_voxels(device, steps)
    patch_voxels = batch_voxels / ({2: 6, 3: 2}[dims] if device.type == "cpu" else {2: 24, 3: 2}[dims])
    spacing = _spacing(native[-dims:], extent[-dims:], patch_voxels, cases)
    shape = extent[-dims:] / spacing
    if dims == 2:
        # Many small patches make a steadier step than a few large ones, as long as each shows enough of its slice.
        patch_voxels = float(np.clip((PATCH_SPAN * shape).prod() * 1.1, patch_voxels / 2.2, patch_voxels))

    strides = _strides(
        _shrink(shape, spacing, patch_voxels, np.ones(dims)),
        spacing,
        levels=4 if dims == 2 or device.type != "cpu" else 3,
    )
    unit = np.prod(strides, 0) if strides else np.ones(dims, int)
    patch = _shrink(np.maximum(np.round(shape / unit), 1) * unit, spacing, patch_voxels, unit)
    if Kind.IMAGE in kinds & method_type.kinds and not method_type.offline_labels:
        whole = np.ceil(largest_labelled_extent(cases)[-dims:] / spacing / unit - 1e-6) * unit
        # Where other weak annotation shares the batch, whole views must leave room for it.
        views = 2 if not kinds & method_type.kinds & {Kind.BOX, Kind.POINT} else 4
        if views * np.maximum(whole, patch).prod() <= 1.1 * batch_voxels:
            patch = np.maximum(whole, patch)
    window = np.maximum(patch, WINDOW_VOXELS[dims] ** (1 / dims) // unit * unit + unit * (dims == 3))

    width = 16 if device.type == "cpu" else 32
    mirrors = tuple(axis - (3 - dims) for axis in mirror_axes(cases, dataset.classes.names) if axis >= 3 - dims)
    any_way_up = {dims - 2, dims - 1} <= set(mirrors)
    stage_voxels = steps * batch_voxels / len(stages)
    scan_voxels = shape.prod() * (extent[0] / native[0] if dims == 2 else 1)
    turns = _turns(min(VOXELS_OF_ALL_VIEWS, stage_voxels / 20) / scan_voxels)
    return Plan(
        classes=dataset.classes,
        channels=dataset.channels,
        method=method,
        budget=budget,
        stages=stages,
        preprocessing=Preprocessing(
            normalisation=tuple(_normalisation(name, n, cases) for n, name in enumerate(dataset.channels)),
            thick_axis_first=bool(thickness > 1.5),
            spacing=(float(spacing[0]) if dims == 3 else None, float(spacing[-2]), float(spacing[-1])),
        ),
        sampling=Sampling(
            patch=_whole(patch),
            batch_size=int(np.clip(batch_voxels // patch.prod(), 2, 32)),
            foreground=0.7 if dims == 2 else 0.5,
            mask_share=0.5 if method_type.offline_labels else None,
            geometry=Geometry(
                rotation=(180 if any_way_up else 30) if dims == 2 else 15,
                zoom=0.3 if dims == 2 else 0.2,
                stretch=0.15 if dims == 2 else 0.1,
                prob=0.8,
                mirror_axes=mirrors,
            ),
            jitter=WEAK_JITTER,
        ),
        strong=Strong(flip_axes=mirrors, cutout_size=_whole(np.maximum(patch // 4, 1))),
        network=Network(
            channels=tuple(min(width << level, 8 * width) for level in range(len(strides) + 1)),
            strides=strides,
            head=method_type.head,
        ),
        background_bias=BACKGROUND_BIAS if unseen_tissue else 0,
        fill_boxes=Kind.MASK not in kinds,
        max_validation_cases=max(int(0.15 * stage_voxels / scan_voxels / (1 + turns)), 1),
        inference=Inference(
            window=_whole(window),
            mirror_axes=mirrors[-1:],
            turns=turns,
            teacher_turns=min(_turns(0.7 * stage_voxels / scan_voxels / len(cases)), turns),
        ),
    )


def largest_labelled_extent(cases: Sequence[Fingerprint]) -> np.ndarray:
    """In millimetres, what a view must span for every image-level label to hold in it."""
    return np.max([shape * case.spacing for case in cases for shape in case.labelled_shapes], 0)


def _batch_voxels(device: torch.device, steps: float) -> float:
    if device.type == "cuda":
        return GPU_BATCH_VOXELS * min(torch.cuda.get_device_properties(device).total_memory / 8e9, 1)
    # In a long run, larger patches do more good than more steps.
    return CPU_BATCH_VOXELS * float(np.clip(math.sqrt(steps / 9000), 1, 4))


def _turns(views: float) -> int:
    """How many of these views can be turned ones, which come in pairs."""
    return int(np.clip((views - 1) // 2 * 2, 0, MAX_TURNS))


def _spacing(native: np.ndarray, extent: np.ndarray, patch_voxels: float, cases: Sequence[Fingerprint]) -> np.ndarray:
    """The scans' own, made coarser until a patch spans two fifths of each side or the smallest class would blur."""
    widths = [column[~np.isnan(column)] for column in np.stack([case.widths for case in cases]).T]
    coarsest = min((np.median(seen) for seen in widths if len(seen)), default=0) / 8
    spacing = native
    while (PATCH_SPAN * extent / spacing).prod() > patch_voxels and spacing.min() * 1.05 <= coarsest:
        spacing = np.maximum(spacing, spacing.min() * 1.05)
    # Resampling blurs, which a small gain does not repay.
    spacing = spacing if spacing.min() > 1.2 * native.min() else native
    return np.array([float(f"{value:.6g}") for value in spacing])


def _shrink(size: np.ndarray, spacing: np.ndarray, voxels: float, unit: np.ndarray) -> np.ndarray:
    """Take a unit at a time from the side that is longest in millimetres, until the size is small enough."""
    size = size.copy()
    while size.prod() > voxels:
        axis = np.argmax(size * spacing * (size >= 2 * unit))
        size[axis] -= unit[axis]
    return size


def _strides(patch: np.ndarray, spacing: np.ndarray, levels: int) -> tuple[tuple[int, ...], ...]:
    """Halve each axis while it is long enough, the coarser ones only once the finer have caught up."""
    strides = []
    for _ in range(levels):
        long_enough = patch >= 7
        if not long_enough.any():
            break
        stride = 1 + (long_enough & (spacing < 2 * spacing[long_enough].min()))
        strides.append(_whole(stride))
        patch, spacing = patch / stride, spacing * stride
    return tuple(strides)


def _normalisation(name: str, channel: int, cases: Sequence[Fingerprint]) -> Normalisation:
    samples = [case.intensities[channel] for case in cases]
    pooled = np.concatenate(samples)
    # Air at about -1000 gives CT away, whatever the channel is called.
    if name.casefold() == "ct" or np.mean(np.abs(pooled.astype(np.float32) + 1000) < 50) > 0.1:
        marked = np.concatenate([case.marked_intensities[channel] for case in cases])
        low, high = np.percentile(marked if len(marked) else pooled, [0.5, 99.5])
        # The window reaches past the structures' own values, so that what surrounds them stays visible.
        margin = (high - low) / 2 or 100
        return Normalisation("fixed", (float(low - margin), float(high + margin)))
    masked = np.median([np.mean(sample == 0) for sample in samples]) > 0.4
    return Normalisation("nonzero" if masked else "zscore")


def _whole(sizes: np.ndarray) -> tuple[int, ...]:
    return tuple(round(size) for size in sizes.tolist())
