"""Along which axes a mirrored scan is as good as a real one."""

import re
from collections.abc import Sequence

import numpy as np

from monai_semiweak.engine.fingerprint import Fingerprint

SIDES = {"left": "right", "l": "r", "lt": "rt", "lh": "rh"}


def mirror_axes(cases: Sequence[Fingerprint], names: Sequence[str]) -> list[int]:
    """Axes of the model's grid along which the scans look alike mirrored, and no two classes would trade places."""
    centres = np.stack([case.centres for case in cases])
    thumbnails = np.stack([case.thumbnail for case in cases])
    left_right = 2
    return [
        axis
        for axis in range(3)
        if _looks_alike(thumbnails, axis)
        and not _has_sides(centres[:, :, axis])
        and not (axis == left_right and _named_by_side(names))
    ]


def _looks_alike(thumbnails: np.ndarray, axis: int) -> bool:
    """Whether the typical scan differs less from its mirror image than scans do from each other."""
    typical, variance = thumbnails.mean(0), thumbnails.var(0).mean()
    asymmetry = np.mean((typical - np.flip(typical, axis)) ** 2)
    return bool(asymmetry <= max(variance, 0.1) * (0.5 + 2 / len(thumbnails)))


def _has_sides(offsets: np.ndarray) -> bool:
    """Whether one class keeps to one side of the middle and another to the other. `offsets` is (cases, C)."""
    sides = set()
    for seen in (column[~np.isnan(column)] for column in offsets.T):
        if len(seen) and abs(seen.mean()) > max(0.04, 1.5 * seen.std()):
            sides.add(seen.mean() > 0)
    return len(sides) == 2


def _named_by_side(names: Sequence[str]) -> bool:
    words = {tuple(re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())) for name in names}
    return any((other := tuple(SIDES.get(word, word) for word in name)) != name and other in words for name in words)
