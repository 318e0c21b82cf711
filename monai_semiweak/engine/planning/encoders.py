"""Whether a run takes a pretrained encoder's features, and for how many scans there is time to compute them."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from monai_semiweak.annotations import Kind
from monai_semiweak.engine.encoder import Encoding, Transformer
from monai_semiweak.engine.hardware import planned_as
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.planning.fingerprint import Fingerprint, best_annotated
from monai_semiweak.engine.planning.planner import expected_steps
from monai_semiweak.engine.planning.resolution import is_scattered
from monai_semiweak.log import logger
from monai_semiweak.pretrained import DINOV2, Unavailable

SMALL = Encoding(name=DINOV2, transformer=Transformer(width=384, hidden=1536, depth=10, heads=6, patch=14, grid=37))
# For each voxel of its batch, a training step takes as long as this many of the encoder's operations.
OPERATIONS_A_VOXEL = {"cpu": 2e5, "cuda": 1e6}
# Of the budget, what encoding may take for the annotated scans, and again for the others.
SHARE = 0.15
# Their features take 2 GB of the cache at most, each.
MAX_VALUES = 2**30
# The encoder sees a slice whole. Of one that is larger than this many patches, its tokens are too coarse to help.
MAX_PATCHES_A_SLICE = 16
# Reading volumes takes a quarter of the budget. With more annotated slices than this, further steps do as much good.
FEW_SLICES = 12


def with_encoder(plan: Plan, source: str) -> Plan:
    """`source` is a name, a folder or `none`."""
    if source == "none":
        return plan.changed({"encoder": None})
    kept = {"components", "tokens"} if plan.encoder else set()
    return plan.changed({"encoder": Encoding.of(source).model_dump(exclude=kept)})


def planned_encoder(plan: Plan, cases: Sequence[Fingerprint], device: torch.device) -> Encoding | None:
    try:
        return Encoding.of(DINOV2) if _pays(plan, cases, device) else None
    except Unavailable as error:
        logger.warning(f"Training without a pretrained encoder: {error}.")
        return None


def affordable_cases(plan: Plan, cases: Mapping[str, Fingerprint], device: torch.device) -> set[str]:
    """Every annotated case, and as many others as there is time to encode."""
    if not plan.encoder:
        return set(cases)
    annotated = {name for name, case in cases.items() if _is_annotated(case)}
    others = np.random.default_rng(plan.seed).permutation(sorted(set(cases) - annotated)).tolist()
    shares = np.cumsum([_share(plan, plan.encoder, cases[name], device) for name in others])
    return annotated | {name for name, share in zip(others, shares) if share <= SHARE}


def _pays(plan: Plan, cases: Sequence[Fingerprint], device: torch.device) -> bool:
    """A few slices cannot teach what things look like. Where many scans are annotated, the time is better spent."""
    if plan.method != "auto" or plan.spatial_dims != 2:
        return False
    volumes = [case for case in cases if min(case.shape) > 1]
    if sum(case.annotated_slices.min() for case in volumes) > FEW_SLICES:
        return False
    # Many small pieces are finer than the encoder's tokens, and each picture shows enough of them to learn from.
    if all(map(is_scattered, best_annotated(cases, plan.classes.foreground).values())):
        return False
    area = np.median([math.prod(_shape(plan, case)[1:]) for case in cases])
    cost = sum(_share(plan, SMALL, case, device) for case in cases if _is_annotated(case))
    return bool(cost <= SHARE and area <= MAX_PATCHES_A_SLICE * math.prod(plan.sampling.patch))


def _is_annotated(case: Fingerprint) -> bool:
    return bool(case.kinds - {Kind.UNLABELLED})


def _shape(plan: Plan, case: Fingerprint) -> tuple[int, ...]:
    return plan.preprocessing.grid(*case.file_grid).shape


def _share(plan: Plan, encoder: Encoding, case: Fingerprint, device: torch.device) -> float:
    """Of the budget, what encoding the case takes, or more if room is scarcer than time. Nothing is timed."""
    voxels = expected_steps(plan.budget, device) * plan.sampling.batch_size * math.prod(plan.sampling.patch)
    shape = _shape(plan, case)
    time = shape[0] * encoder.operations(len(plan.channels)) / (voxels * OPERATIONS_A_VOXEL[planned_as(device)])
    return max(time, SHARE * math.prod(shape) * encoder.components / MAX_VALUES)
