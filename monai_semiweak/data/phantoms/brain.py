import numpy as np
from scipy import ndimage

from monai_semiweak.data.phantoms.fields import ellipsoid, smooth_noise, wavy_grid

SHAPE = (60, 60, 40)

# Each tissue's brightness in FLAIR, T1, contrast-enhanced T1 and T2.
TISSUES = np.array(
    [
        [0.40, 0.70, 0.55, 0.35],  # white matter
        [0.78, 0.55, 0.45, 0.70],  # edema
        [0.62, 0.38, 0.30, 0.85],  # non-enhancing tumour
        [0.68, 0.52, 0.98, 0.60],  # enhancing tumour
        [0.52, 0.52, 0.45, 0.50],  # grey matter
        [0.15, 0.20, 0.18, 0.98],  # cerebrospinal fluid
    ]
)
GREY, FLUID = 4, 5


def draw_brain(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A skull-stripped brain with a ring-enhancing tumour in its edema."""
    grid = wavy_grid(SHAPE, 0.015, 5, rng)
    brain = ellipsoid(grid, 0, np.array([0.68, 0.84, 0.86]) * rng.uniform(0.94, 1.06, 3))
    folds = brain + 0.1 * smooth_noise(SHAPE, 1.2, rng)
    ventricles = ellipsoid(np.abs(grid), (0.12, 0, 0), np.array([0.08, 0.34, 0.22]) * rng.uniform(0.8, 1.3))
    tissue = np.select([(ventricles < 1) | (folds > 1.02), folds > 0.74], [FLUID, GREY], 0)

    centre = rng.uniform((0.2, -0.35, -0.25), (0.32, 0.35, 0.25)) * np.array([rng.choice([-1, 1]), 1, 1])
    tumour = ellipsoid(wavy_grid(SHAPE, 0.035, 3, rng), centre, rng.uniform((0.26, 0.3, 0.38), (0.34, 0.42, 0.52)))
    edema = tumour + 0.08 * smooth_noise(SHAPE, 2, rng)
    labels = np.select([brain >= 1, tumour < rng.uniform(0.38, 0.48), tumour < 0.7, edema < 1.05], [0, 2, 3, 1], 0)
    tissue = np.where(labels > 0, labels, tissue)

    channels = []
    for brightness in (TISSUES + rng.normal(0, 0.02, TISSUES.shape)).T:
        image = ndimage.gaussian_filter(brightness[tissue], 0.5) * (1 + 0.05 * smooth_noise(SHAPE, 12, rng))
        image += 0.025 * smooth_noise(SHAPE, 1, rng) + rng.normal(0, 0.03, SHAPE)
        channels.append(image.clip(0.01) * (brain < 1) * rng.uniform(600, 1200))
    return np.stack(channels), labels
