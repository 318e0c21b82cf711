from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Region:
    """An axis-aligned block of voxels: `start` is inside it, `stop` is just past it."""

    start: tuple[int, ...]
    stop: tuple[int, ...]

    @classmethod
    def whole(cls, shape: Sequence[int]) -> Region:
        return cls((0,) * len(shape), tuple(shape))

    @classmethod
    def voxel(cls, position: Sequence[int]) -> Region:
        return cls(tuple(int(i) for i in position), tuple(int(i) + 1 for i in position))

    @classmethod
    def slice(cls, shape: Sequence[int], axis: int, index: int) -> Region:
        start, stop = [0] * len(shape), list(shape)
        start[axis], stop[axis] = int(index), int(index) + 1
        return cls(tuple(start), tuple(stop))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(max(stop - start, 0) for start, stop in zip(self.start, self.stop))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def key(self) -> tuple:
        """What selects this region from an array."""
        return tuple(map(slice, self.start, self.stop))

    def relative_to(self, origin: Sequence[int]) -> Region:
        return Region(*(tuple(i - o for i, o in zip(corner, origin)) for corner in (self.start, self.stop)))

    def along(self, axes: Sequence[int]) -> Region:
        """The same region with its axes picked and ordered as given."""
        return Region(tuple(self.start[axis] for axis in axes), tuple(self.stop[axis] for axis in axes))

    def __and__(self, other: Region) -> Region:
        return Region(tuple(map(max, self.start, other.start)), tuple(map(min, self.stop, other.stop)))

    def __contains__(self, other: Region) -> bool:
        return self & other == other
