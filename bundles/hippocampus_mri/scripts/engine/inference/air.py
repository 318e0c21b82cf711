"""The air around a body, or what surrounds a masked image. Normalisation leaves one value there."""

import math
from collections.abc import Sequence

from torch import Tensor

# The network still sees so many voxels of it on each side.
MARGIN = 16
# The side of the image of air alone that the network is asked about, and the share of a slab that is worth leaving out.
SAMPLE, WORTHWHILE = 48, 0.125


def around_body(slab: Tensor, units: Sequence[int]) -> tuple[slice, ...] | None:
    """The rows and columns of (channels, D, H, W) outside which every voxel equals the first, if that saves enough.

    They start at multiples of the network's `units`, since its answer changes a little with any other shift.
    """
    other = ((slab.amin(1) != slab[:, 0, :1, :1]) | (slab.amax(1) != slab[:, 0, :1, :1])).any(0)
    box = []
    for held, unit in zip((other.any(1), other.any(0)), units[-2:]):
        at = held.nonzero().flatten().tolist()
        start, stop = (max(at[0] - MARGIN, 0), at[-1] + 1 + MARGIN) if at else (0, 0)
        box.append(slice(start // unit * unit, math.ceil(stop / unit) * unit))
    saved = (other.numel() - other[*box].numel()) * slab.shape[1]
    return tuple(box) if saved >= WORTHWHILE * slab[0].numel() + SAMPLE ** len(units) else None
