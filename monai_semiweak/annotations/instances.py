"""Presences as voxel lists, so that a whole batch is pooled by two segment reductions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from monai_semiweak.annotations.annotation import Kind
from monai_semiweak.uploading import upload

KINDS = tuple(Kind)


class VoxelLists(NamedTuple):
    """Instances as columns. Each is a run of bags, and each bag a run of voxels. With no bag, it is the whole image."""

    images: np.ndarray
    labels: np.ndarray
    kinds: np.ndarray  # positions in KINDS
    bag_counts: np.ndarray
    bag_sizes: np.ndarray
    voxels: np.ndarray  # flat within their own image

    @classmethod
    def join(cls, parts: Iterable[VoxelLists]) -> VoxelLists:
        return cls(*map(np.concatenate, zip(NO_LISTS, *parts)))

    def only(self, kind: Kind) -> VoxelLists:
        kept = self.kinds == KINDS.index(kind)
        bags = kept.repeat(self.bag_counts)
        instances = self.images[kept], self.labels[kept], self.kinds[kept], self.bag_counts[kept]
        return VoxelLists(*instances, self.bag_sizes[bags], self.voxels[bags.repeat(self.bag_sizes)])

    def points(self, shape: Sequence[int]) -> tuple[np.ndarray, ...]:
        """The image, the label and then each coordinate of the points' voxels, in images of this shape."""
        points = self.only(Kind.POINT)
        owners = (one.repeat(points.bag_counts).repeat(points.bag_sizes) for one in (points.images, points.labels))
        return *owners, *np.unravel_index(points.voxels, shape)


NO_LISTS = VoxelLists(*np.empty((6, 0), np.int64))


@dataclass(frozen=True)
class Instances:
    """The P instances of a batch. Each is a set of bags of voxels, and each bag is known to hold its class."""

    images: Tensor  # (P,)
    labels: Tensor  # (P,)
    kinds: Tensor  # (P,), positions in KINDS
    instance_of_bag: Tensor  # (bags,)
    bag_of_voxel: Tensor  # (voxels,)
    voxels: Tensor  # (voxels,), flat within their own image

    @classmethod
    def of(cls, *parts: VoxelLists) -> Instances:
        found = VoxelLists.join(parts)
        owners = (np.arange(len(counts)).repeat(counts) for counts in (found.bag_counts, found.bag_sizes))
        return cls(*map(torch.from_numpy, (found.images, found.labels, found.kinds, *owners, found.voxels)))

    def __len__(self) -> int:
        return len(self.labels)

    def of_kind(self, kind: Kind) -> Tensor:
        return self.kinds == KINDS.index(kind)

    def to(self, device: torch.device | str) -> Instances:
        return Instances(*(upload(getattr(self, field.name), device) for field in fields(self)))

    def pool(self, scores: Tensor) -> Tensor:
        """Each instance's score for its own class, (P,), from `scores` of shape (B, C, *spatial).

        A box takes the mean of its bags' maxima. Any other instance takes the mean of its voxels.
        """
        values = scores.flatten().index_select(0, self.positions(scores.shape)).float()
        return self.combine(values, scores.flatten(2).mean(2, dtype=torch.float32))

    def positions(self, shape: torch.Size) -> Tensor:
        """Where each voxel's score for its instance's class lies among flattened scores of this shape."""
        firsts = (self.images * shape[1] + self.labels) * shape[2:].numel()
        return firsts[self.instance_of_bag].index_select(0, self.bag_of_voxel) + self.voxels

    def combine(self, values: Tensor, means: Tensor) -> Tensor:
        """`pool`, from the scores at `positions` and each whole image's mean scores, (B, C)."""
        # Each voxel's share in its bag is found without gradient, which leaves autograd one weighted sum.
        with torch.no_grad():
            tops = values.new_full(self.instance_of_bag.shape, -torch.inf)
            tops.scatter_reduce_(0, self.bag_of_voxel, values, "amax")
            tops.masked_fill_(~self.of_kind(Kind.BOX)[self.instance_of_bag], -torch.inf)
            counted = (values >= tops.index_select(0, self.bag_of_voxel)).float()
        bags = torch.div(*_sums(self.bag_of_voxel, len(tops), values * counted, counted))
        totals, counts = _sums(self.instance_of_bag, len(self), bags, torch.ones_like(bags))
        return torch.where(counts > 0, totals / counts.clamp(min=1), means[self.images, self.labels])


def counting(lengths: np.ndarray, firsts: np.ndarray | int = 0) -> np.ndarray:
    """Runs of these lengths, one after another, each counting up from its first value."""
    numbers = (firsts + lengths - lengths.cumsum()).repeat(lengths)
    return np.add(numbers, np.arange(len(numbers)), out=numbers)


def _sums(segments: Tensor, count: int, *rows: Tensor) -> Tensor:
    """Together, as each row then gets a thread."""
    return rows[0].new_zeros(len(rows), count).scatter_add(1, segments.expand(len(rows), -1), torch.stack(rows))
