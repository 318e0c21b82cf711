from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from monai_semiweak.data.phantoms.brain import draw_brain
from monai_semiweak.data.phantoms.em import draw_cells
from monai_semiweak.data.phantoms.oct import draw_oct
from monai_semiweak.data.phantoms.organs import draw_organs
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError


@dataclass(frozen=True)
class Phantom:
    """A kind of phantom. `draw` gives voxels, (channels, i, j, k), and labels, (i, j, k). `spacing` is in mm."""

    draw: Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]
    spacing: tuple[float, float, float]
    channels: tuple[str, ...]
    classes: tuple[str, ...]


PHANTOMS = {
    "organs": Phantom(draw_organs, (2, 2, 2), ("MRI",), ("background", "liver", "kidney")),
    "brain": Phantom(
        draw_brain,
        (4, 4, 4),
        ("FLAIR", "T1w", "t1gd", "T2w"),
        ("background", "edema", "non-enhancing tumor", "enhancing tumor"),
    ),
    "oct": Phantom(draw_oct, (0.03, 0.015, 0.25), ("OCT",), ("background", "IRF", "SRF", "PED")),
    "em": Phantom(draw_cells, (1, 1, 1), ("EM",), ("background", "membrane", "mitochondrion")),
}


def phantom_of(kind: str) -> Phantom:
    if kind not in PHANTOMS:
        raise InputError(f"there is no phantom called {kind!r}; choose from {', '.join(PHANTOMS)}")
    return PHANTOMS[kind]


def make_phantom(kind: str, seed: int) -> tuple[Scan, np.ndarray]:
    """A scan and its label map, (i, j, k). `kind` is organs, brain, oct or em, which has one slice."""
    phantom = phantom_of(kind)
    voxels, labels = phantom.draw(np.random.default_rng(seed))
    return Scan(voxels.astype(np.float32), np.diag([*phantom.spacing, 1.0])), labels.astype(np.uint8)
