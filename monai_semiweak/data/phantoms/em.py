import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from monai_semiweak.data.phantoms.fields import ellipsoid, smooth_noise, wavy_grid

SHAPE = (128, 128)


def draw_cells(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Packed cells with dark membranes, striped mitochondria and unlabelled vesicles. Cytoplasm is class 0."""
    grid = wavy_grid(SHAPE, 0.035, 6, rng)
    lattice = np.stack(np.meshgrid(*[np.linspace(-0.72, 0.72, 3)] * 2), -1).reshape(-1, 2)
    centres = lattice + rng.uniform(-0.2, 0.2, lattice.shape)
    distances, cells = KDTree(centres).query(grid, 2)
    to_border = distances[..., 1] - distances[..., 0]
    labels = (to_border < 0.05).astype(int)

    image = rng.uniform(0.62, 0.78, len(centres))[cells[..., 0]] + 0.05 * smooth_noise(SHAPE, 1.5, rng)
    image[smooth_noise(SHAPE, 1.3, rng) > 2.1] = 0.3
    for centre in rng.permutation(centres)[: rng.integers(2, 5)]:
        angle = rng.uniform(0, np.pi)
        turned = (grid - centre) @ np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        radius = ellipsoid(turned, 0, rng.uniform((0.17, 0.11), (0.27, 0.16)))
        inside = (radius < 1) & (to_border > 0.09)
        labels[inside] = 2
        image[inside] = np.where(radius < 0.85, 0.42 + 0.12 * np.sin(80 * turned[..., 0]), 0.25)[inside]
    image = np.where(labels == 1, 0.22 + 0.07 * smooth_noise(SHAPE, 3, rng), image)
    image = ndimage.gaussian_filter(image, 0.7) + 0.03 * smooth_noise(SHAPE, 25, rng) + rng.normal(0, 0.05, SHAPE)
    return 255 * image.clip(0, 1)[None, ..., None], labels[..., None]
