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


class Instance(NamedTuple):
    """`voxels` are flat indices into one image. `bags` numbers the line or plane of each, from 0."""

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
        counts = np.array([instance.bags.max() + 1 for instance in found], np.int64)
        none = [np.empty(0, np.int64)]
        columns = (
            [instance.image for instance in found],
            [instance.label for instance in found],
            [KINDS.index(instance.kind) for instance in found],
            np.repeat(np.arange(len(found)), counts),
            np.concatenate(none + [i.bags + first for i, first in zip(found, counts.cumsum() - counts)]),
            np.concatenate(none + [instance.voxels for instance in found]),
        )
        return cls(*(torch.as_tensor(column, dtype=torch.long) for column in columns))

    def __len__(self) -> int:
        return len(self.labels)

    def of_kind(self, kind: Kind) -> Tensor:
        return self.kinds == KINDS.index(kind)

    def to(self, device: torch.device | str) -> Instances:
        return Instances(*(getattr(self, field.name).to(device) for field in fields(self)))

    def pool(self, scores: Tensor) -> Tensor:
        """Each instance's score for its own class, (P,), from `scores` of shape (B, C, *spatial).

        A box takes the mean of its bags' maxima. Any other instance is one bag, and takes its mean.
        """
        owner = self.instance_of_bag[self.bag_of_voxel]
        values = scores.flatten(2)[self.images[owner], self.labels[owner], self.voxels].float()
        maxima, means = (_reduce(values, self.bag_of_voxel, len(self.instance_of_bag), how) for how in ("amax", "mean"))
        bags = torch.where(self.of_kind(Kind.BOX)[self.instance_of_bag], maxima, means)
        return _reduce(bags, self.instance_of_bag, len(self), "mean")


def mask_components(image: int, marks: np.ndarray, num_classes: int) -> Iterator[Instance]:
    """The connected components of each class in one image's marks; voxels that touch at a corner are connected."""
    for label in np.unique(marks[marks < num_classes]).tolist():
        components, _ = ndimage.label(marks == label, np.ones((3,) * marks.ndim))
        for (voxels,) in ndimage.value_indices(components.ravel(), ignore_value=0).values():
            yield Instance(image, label, Kind.MASK, voxels, np.zeros_like(voxels))


def _reduce(values: Tensor, segments: Tensor, count: int, how: str) -> Tensor:
    return values.new_zeros(count).scatter_reduce(0, segments, values, how, include_self=False)
