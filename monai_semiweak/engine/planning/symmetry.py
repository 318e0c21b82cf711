"""Along which axes a mirrored scan is as good as a real one, and the augmentation that follows from that."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from monai_semiweak.data.dataset import Classes
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.planning.fingerprint import Fingerprint, structures_of

SIDES = {"left", "right", "l", "r", "lt", "rt", "lh", "rh"}
# A class is one-sided if it lies this far from the middle, as a share of the image, and this often on the same side.
OFF_CENTRE, SAME_SIDE = 0.04, 0.9
LEVEL_ROTATION = 5  # degrees: about what flattening leaves


def mirror_axes(cases: Sequence[Fingerprint], classes: Classes) -> list[int]:
    """The axes along which the scans look alike mirrored, and no class keeps to one side."""
    thumbnails = np.stack([case.thumbnail for case in cases])
    centres = [np.stack([one.centre for one in seen]) for seen in structures_of(cases, classes.foreground).values()]
    across_the_body = {case.orientation.index("R") for case in cases} if any(map(_names_a_side, classes.names)) else ()
    return [
        axis
        for axis in range(3)
        if _looks_alike(thumbnails, axis)
        and not any(_is_one_sided(offsets[:, axis]) for offsets in centres)
        and axis not in across_the_body
    ]


def mirroring(axes: Sequence[int], dims: int) -> dict[str, Any]:
    """The changes to a plan of `dims` dimensions that may mirror a volume along these of its three axes."""
    mirrors = [axis - (3 - dims) for axis in axes if axis >= 3 - dims]
    # Half a turn is two mirrorings.
    rotation = 15 if dims == 3 else 180 if len(mirrors) == 2 else 30
    return {
        "sampling": {"geometry": {"mirror_axes": mirrors, "rotation": rotation}},
        "strong": {"flip_axes": mirrors},
        "inference": {"mirror_axes": mirrors[-1:]},
    }


def keeping_depth(plan: Plan, cases: Sequence[Fingerprint], file_axis: int) -> Plan:
    """For a flattened retina, which is level and has the vitreous above it, however alike it looks upside down."""
    depth = {plan.preprocessing.grid(*case.file_grid).axes.index(file_axis) for case in cases}
    axes = [axis + 3 - plan.spatial_dims for axis in plan.sampling.geometry.mirror_axes]
    plan = plan.changed(mirroring([axis for axis in axes if axis not in depth], plan.spatial_dims))
    return plan.changed({"sampling": {"geometry": {"rotation": LEVEL_ROTATION, "transpose": False}}})


def _looks_alike(thumbnails: np.ndarray, axis: int) -> bool:
    """Whether the typical scan differs less from its mirror image than scans do from each other."""
    typical, variance = thumbnails.mean(0), thumbnails.var(0).mean()
    asymmetry = np.mean((typical - np.flip(typical, axis)) ** 2)
    return bool(asymmetry <= max(variance, 0.1) * (0.5 + 2 / len(thumbnails)))


def _is_one_sided(offsets: np.ndarray) -> bool:
    seen = offsets[~np.isnan(offsets)]
    return bool(len(seen) and abs(seen.mean()) > OFF_CENTRE and np.mean(seen * seen.mean() > 0) >= SAME_SIDE)


def _names_a_side(name: str) -> bool:
    return not SIDES.isdisjoint(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
