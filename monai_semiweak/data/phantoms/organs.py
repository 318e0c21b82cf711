import numpy as np
from scipy import ndimage

from monai_semiweak.data.phantoms.fields import ellipsoid, smooth_noise, wavy_grid

SHAPE = (48, 48, 32)


def draw_organs(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A body with a large organ and a bright one with a darker core. Unlabelled spots share both brightnesses."""
    grid = wavy_grid(SHAPE, 0.04, 4, rng) * rng.uniform(0.92, 1.08, 3)
    body = ellipsoid(grid, 0, (0.98, 0.88, 2.5))
    image = np.select([body < 0.87, body < 1], [0.35 + 0.04 * smooth_noise(SHAPE, 2, rng), 0.47], 0.05)
    for brightness in (0.66, 0.66, 0.66, 1.0, 1.0, 0.1, 0.1):
        spot = ellipsoid(grid, rng.uniform(-0.7, 0.7, 3), rng.uniform(0.07, 0.11) * np.array([1, 1, 1.8]))
        image[(spot < 1) & (body < 0.87)] = brightness

    def organ(centre: tuple[float, ...], radii: tuple[float, ...]) -> np.ndarray:
        return ellipsoid(grid, centre + rng.uniform(-0.1, 0.1, 3), radii * rng.uniform(0.85, 1.15, 3))

    liver, kidney = organ((-0.33, 0.1, 0.08), (0.36, 0.5, 0.74)), organ((0.4, -0.15, -0.08), (0.28, 0.34, 0.68))
    labels = np.select([kidney < 1, liver < 1], [2, 1], 0)
    image = np.select(
        [kidney < 0.35, kidney < 1, liver < 1], [0.7, 1.0, 0.66 + 0.05 * smooth_noise(SHAPE, 0.8, rng)], image
    )
    image = ndimage.gaussian_filter(image, 0.6) * (1 + 0.05 * smooth_noise(SHAPE, 10, rng))
    image += rng.normal(0, rng.uniform(0.03, 0.06), SHAPE)
    return image[None] * rng.uniform(400, 600), labels
