"""Presences as voxel lists, so that a whole batch is pooled by two segment reductions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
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
        maps, size = self.images * scores.shape[1] + self.labels, scores.shape[2:].numel()
        positions = (maps * size)[self.instance_of_bag].index_select(0, self.bag_of_voxel) + self.voxels
        values = scores.flatten().index_select(0, positions).float()
        # Each voxel's share in its bag is found without gradient, which leaves autograd one weighted sum.
        with torch.no_grad():
            tops = values.new_full(self.instance_of_bag.shape, -torch.inf)
            tops.scatter_reduce_(0, self.bag_of_voxel, values, "amax")
            tops.masked_fill_(~self.of_kind(Kind.BOX)[self.instance_of_bag], -torch.inf)
            counted = (values >= tops.index_select(0, self.bag_of_voxel)).float()
        bags = _sums(values * counted, self.bag_of_voxel, len(tops)) / _sums(counted, self.bag_of_voxel, len(tops))
        totals, counts = (_sums(one, self.instance_of_bag, len(self)) for one in (bags, torch.ones_like(bags)))
        whole = scores.sum(tuple(range(2, scores.ndim)), dtype=torch.float32).flatten()[maps] / size
        return torch.where(counts > 0, totals / counts.clamp(min=1), whole)


def mask_components(image: int, marks: np.ndarray, num_classes: int) -> Iterator[Instance]:
    """The connected components of each class in one image's marks; voxels that touch at a corner are connected."""
    for label in range(int(marks.min()), num_classes):
        voxels = np.flatnonzero(inside := marks == label)
        if len(voxels):
            components, count = ndimage.label(inside, np.ones((3,) * marks.ndim))
            numbers, bags = components.take(voxels), np.zeros_like(voxels)
            order = numbers.argsort(kind="stable")
            voxels, edges = voxels[order], numbers[order].searchsorted(np.arange(1, count + 2)).tolist()
            for start, stop in zip(edges, edges[1:]):
                yield Instance(image, label, Kind.MASK, voxels[start:stop], bags[start:stop])


def _sums(values: Tensor, segments: Tensor, count: int) -> Tensor:
    return values.new_zeros(count).scatter_add(0, segments, values)
