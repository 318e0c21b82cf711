"""Generated scans of any size, for the benchmarks."""

import numpy as np
import torch
from torch.nn import functional as F

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.phantoms import make_phantom
from monai_semiweak.data.scan import Scan

CLASSES = Classes(("background", "liver", "kidney"), (0, 1, 2))


def organs(shape: tuple[int, ...], spacing: tuple[float, ...], seed: int) -> tuple[Scan, np.ndarray]:
    """The organ phantom stretched to `shape`, with fresh noise so that its file is as hard to unpack as a scan's."""
    scan, labels = make_phantom("organs", seed)
    image = F.interpolate(torch.from_numpy(scan.voxels)[None], shape, mode="trilinear")[0].numpy()
    image += 20 * np.random.default_rng(seed).standard_normal(shape, np.float32)
    labels = F.interpolate(torch.from_numpy(labels)[None, None], shape, mode="nearest-exact")[0, 0].numpy()
    return Scan(image.astype(np.int16), np.diag([*spacing, 1.0])), labels
