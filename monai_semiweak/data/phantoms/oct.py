from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from monai_semiweak.data.phantoms.fields import ellipsoid, smooth_noise

# Where each layer starts, from the inner surface (0) to the retina's lower edge (1), and its brightness.
LAYER_TOPS = (0.0, 0.1, 0.22, 0.38, 0.48, 0.58, 0.78, 0.84, 0.88)
LAYER_BRIGHTNESS = (0.75, 0.36, 0.52, 0.28, 0.48, 0.22, 0.7, 0.45, 0.9)
VITREOUS = 0.08


@dataclass(frozen=True)
class Retina:
    """What an OCT phantom shows. Its shape is (columns, depth, B-scans), and lengths are shares of the depth.

    Attributes:
        curve: how much deeper the retina lies in the middle of a B-scan than at its sides.
        tilt: how much deeper it lies in the last column than in the first.
        motion: the standard deviation of each B-scan's own offset, as when the eye moves.
        speckle: the standard deviation of the multiplicative noise.
        detachment: the height of a pigment epithelial detachment.
        fluid: whether there is intraretinal and subretinal fluid.
        shadows: the number of vessels that darken everything below them.
        wedges: whether saturated wedges fill two corners, as a scanner's own registration leaves them.
    """

    shape: tuple[int, int, int] = (96, 128, 12)
    curve: float = 0.12
    tilt: float = 0.08
    motion: float = 0.01
    speckle: float = 0.25
    detachment: float = 0.11
    fluid: bool = True
    shadows: int = 3
    wedges: bool = False


def draw_retina(retina: Retina, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The image from 0 to 255, its labels, and the depth in voxels of Bruch's membrane, (columns, B-scans)."""
    columns, depth, scans = retina.shape
    x, z, y = np.meshgrid(*((np.arange(n) + 0.5) / n for n in retina.shape), indexing="ij", sparse=True)
    x, y = 2 * x - 1, 2 * y - 1
    edge = 0.66 + retina.curve * (0.5 - x**2 - 0.2 * y**2) + retina.tilt * x / 2 + rng.normal(0, retina.motion, scans)

    def dome(centre: float, width: float) -> np.ndarray:
        return (1 - ((x - centre) / width) ** 2 - (y - rng.uniform(-0.2, 0.2)) ** 2 / 0.6).clip(0)

    side = rng.choice([-1, 1])
    epithelium = edge - retina.detachment * dome(side * rng.uniform(0.1, 0.4), rng.uniform(0.24, 0.32)) ** 0.8
    pocket = retina.fluid * rng.uniform(0.06, 0.09) * dome(-side * rng.uniform(0.25, 0.45), 0.3)
    thickness = rng.uniform(0.24, 0.28) * (1 - 0.25 * np.exp(-(x**2 + y**2) / 0.04))
    pocket_floor = epithelium - (1 - LAYER_TOPS[-1]) * thickness
    level = 1 - (epithelium - z - (pocket_floor - z).clip(0, pocket)) / thickness

    image = np.array((VITREOUS, *LAYER_BRIGHTNESS))[np.digitize(level, LAYER_TOPS)]
    choroid = 0.42 * np.exp((edge - z).clip(max=0) / 0.08) * (1 + 0.25 * smooth_noise(retina.shape, 2, rng))
    image = np.where(z > edge, VITREOUS + choroid, image)
    labels = np.select([(z > epithelium) & (z <= edge), (z > pocket_floor - pocket) & (z < pocket_floor)], [3, 2], 0)
    if retina.fluid:
        grid = np.stack(np.broadcast_arrays(x, level, y), -1)
        for centre in rng.uniform((-0.6, 0.35, -0.5), (0.6, 0.55, 0.5), (5, 3)):
            labels[ellipsoid(grid, centre, rng.uniform((0.06, 0.12, 0.3), (0.12, 0.2, 0.55))) < 1] = 1
    image = np.select([labels == 3, labels > 0], [0.24, 0.1], image)

    for position, drift in rng.uniform((-0.9, -0.2), (0.9, 0.2), (retina.shadows, 2)):
        image *= 1 - 0.75 * np.exp(-(((x - position - drift * y) / 0.03) ** 2)) * (level > 0.15)
    image = ndimage.gaussian_filter(image, (0.5, 0.6, 0)) * (1 + 0.06 * smooth_noise((columns, 1, scans), 8, rng))
    if retina.speckle:
        image *= rng.gamma(retina.speckle**-2, retina.speckle**2, retina.shape)
    if retina.wedges:
        image[np.broadcast_to((z < -0.12 * x) | (z > 1 - 0.12 * x) | (x > 0.96 - 0.05 * z), retina.shape)] = 1
    return 255 * image.clip(0, 1)[None], labels, edge[:, 0] * depth - 0.5


def draw_oct(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    curve, tilt, speckle, detachment = rng.uniform((0.04, -0.16, 0.18, 0.08), (0.18, 0.16, 0.3, 0.13))
    return draw_retina(Retina(curve=curve, tilt=tilt, speckle=speckle, detachment=detachment), rng)[:2]
