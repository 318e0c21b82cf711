"""The air around a body, or what surrounds a masked image. Normalisation leaves one value there."""

import math
from collections.abc import Sequence

from torch import Tensor

# The share of a slab that is worth leaving out.
WORTHWHILE = 0.125


def margin(unit: int) -> int:
    """How much air the network still sees on each side. One with more strides looks further."""
    return max(2 * unit, 16)


def sample_size(units: Sequence[int]) -> list[int]:
    """Of the image of air alone that the network is asked about."""
    return [3 * margin(unit) for unit in units]


def around_body(slab: Tensor, units: Sequence[int]) -> tuple[slice, ...] | None:
    """The rows and columns of (channels, D, H, W) outside which every voxel equals the first, if that saves enough.

    They start at multiples of the network's `units`, since its answer changes a little with any other shift.
    """
    other = ((slab.amin(1) != slab[:, 0, :1, :1]) | (slab.amax(1) != slab[:, 0, :1, :1])).any(0)
    box = []
    for held, unit in zip((other.any(1), other.any(0)), units[-2:]):
        at = held.nonzero().flatten().tolist()
        start, stop = (max(at[0] - margin(unit), 0), at[-1] + 1 + margin(unit)) if at else (0, 0)
        box.append(slice(start // unit * unit, math.ceil(stop / unit) * unit))
    saved = (other.numel() - other[*box].numel()) * slab.shape[1]
    return tuple(box) if saved >= WORTHWHILE * slab[0].numel() + math.prod(sample_size(units)) else None
