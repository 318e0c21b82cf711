"""Presences as voxel lists, so that a whole batch is pooled by two segment reductions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from monai_semiweak.annotations.annotation import Kind

KINDS = tuple(Kind)
NO_VOXELS = np.empty(0, np.int64)


class Instance(NamedTuple):
    """`voxels` are flat indices into one image; with none, it is the whole image.

    `bags` numbers the line or plane of each voxel, from 0. The last voxel is in the last bag.
    """

    image: int
    label: int
    kind: Kind
    voxels: np.ndarray
    bags: np.ndarray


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
    def of(cls, instances: Iterable[Instance]) -> Instances:
        found = list(instances)
        counts = np.array([one.bags[-1] + 1 if len(one.bags) else 0 for one in found], np.int64)
        firsts = (counts.cumsum() - counts).repeat([len(instance.bags) for instance in found])
        columns = (
            [instance.image for instance in found],
            [instance.label for instance in found],
            [KINDS.index(instance.kind) for instance in found],
            np.repeat(np.arange(len(found)), counts),
            np.concatenate([NO_VOXELS] + [instance.bags for instance in found]) + firsts,
            np.concatenate([NO_VOXELS] + [instance.voxels for instance in found]),
        )
        return cls(*(torch.from_numpy(np.asarray(column, np.int64)) for column in columns))

    def __len__(self) -> int:
        return len(self.labels)

    def of_kind(self, kind: Kind) -> Tensor:
        return self.kinds == KINDS.index(kind)

    def to(self, device: torch.device | str) -> Instances:
        return Instances(*(getattr(self, field.name).to(device, non_blocking=True) for field in fields(self)))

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
        bags = _sums(values * counted, self.bag_of_voxel, len(tops)) / _sums(counted, self.bag_of_voxel, len(tops))
        totals, counts = (_sums(one, self.instance_of_bag, len(self)) for one in (bags, torch.ones_like(bags)))
        return torch.where(counts > 0, totals / counts.clamp(min=1), means[self.images, self.labels])


def mask_components(image: int, marks: np.ndarray, num_classes: int) -> Iterator[Instance]:
    """The connected components of each class in one image's marks; voxels that touch at a corner are connected.

    Found for all classes at once, on runs along the last axis: two touch if either's first voxel touches the other.
    """
    if marks.min() >= num_classes:
        return
    padded = np.pad(np.ascontiguousarray(marks), 1, constant_values=num_classes)
    flat = padded.ravel()
    edges = np.flatnonzero(flat[1:] != flat[:-1]) + 1
    marked = flat[edges[:-1]] < num_classes
    starts, lengths = edges[:-1][marked], np.diff(edges)[marked]
    around = (np.indices((3,) * marks.ndim).reshape(marks.ndim, -1).T - 1) @ padded.strides // padded.itemsize
    neighbours = starts[:, None] + around
    touching = flat[neighbours] == flat[starts, None]
    others = starts.searchsorted(neighbours[touching], "right") - 1
    graph = csr_array((np.ones(len(others)), others, np.append(0, touching.sum(1).cumsum())), (len(starts),) * 2)
    count, numbers = connected_components(graph, directed=False)

    order = numbers.argsort(kind="stable")
    starts, lengths, firsts = starts[order], lengths[order], numbers[order].searchsorted(np.arange(count))
    offsets = lengths.cumsum() - lengths
    unpadded = np.ravel_multi_index(tuple(np.subtract(np.unravel_index(starts, padded.shape), 1)), marks.shape)
    voxels = (unpadded - offsets).repeat(lengths) + np.arange(lengths.sum())
    bounds, bags = [*offsets[firsts].tolist(), len(voxels)], np.zeros_like(voxels)
    for label, start, stop in zip(flat[starts[firsts]].tolist(), bounds, bounds[1:]):
        yield Instance(image, label, Kind.MASK, voxels[start:stop], bags[start:stop])


def _sums(values: Tensor, segments: Tensor, count: int) -> Tensor:
    return values.new_zeros(count).scatter_add(0, segments, values)
