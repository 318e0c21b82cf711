from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from monai_semiweak.annotations.annotation import Annotation, Kind, Presence
from monai_semiweak.annotations.instances import Instance, Instances, mask_components


@dataclass(frozen=True, eq=False)
class Targets:
    """A batch's annotation as tensors. Instances are found only if a loss asks for them.

    Attributes:
        candidates: (B, C, *spatial), true where a voxel may be a class.
        marks: (B, *spatial), the class that was drawn or clicked, and C elsewhere.
        find_weak: yields the points, boxes and image-level labels that hold in this batch.
    """

    candidates: Tensor
    marks: Tensor
    find_weak: Callable[[], Iterator[Instance]]

    @classmethod
    def of(cls, annotations: Sequence[Annotation], device: torch.device | str = "cpu") -> Targets:
        """Batch annotations of one shape."""
        shape = annotations[0].shape

        def find_weak() -> Iterator[Instance]:
            for image, annotation in enumerate(annotations):
                for presence in annotation.presences:
                    yield from place(presence, image, np.eye(len(shape) + 1), shape)

        index = torch.as_tensor(np.stack([annotation.index for annotation in annotations]).astype(np.int64))
        return cls.from_index(index.to(device), annotations, find_weak)

    @classmethod
    def from_labels(cls, labels: Tensor, num_classes: int) -> Targets:
        """MONAI's label batch, (B, 1, *spatial), in which any value outside 0 to C - 1 means unannotated."""
        maps = labels[:, 0].float().round().long().cpu().numpy()
        return cls.of([Annotation.from_labels(one, num_classes) for one in maps], labels.device)

    @classmethod
    def from_index(
        cls, index: Tensor, annotations: Sequence[Annotation], find_weak: Callable[[], Iterator[Instance]]
    ) -> Targets:
        """`index` holds, for each image, rows of its own annotation's table."""
        tables = (torch.as_tensor(annotation.table.T.copy()).to(index.device) for annotation in annotations)
        candidates = torch.stack([table.index_select(1, rows.flatten()) for table, rows in zip(tables, index)])
        return cls(candidates.unflatten(2, index.shape[1:]), index.clamp(max=annotations[0].num_classes), find_weak)

    @property
    def num_classes(self) -> int:
        return self.candidates.shape[1]

    @cached_property
    def weak_instances(self) -> Instances:
        """Points, boxes and image-level labels."""
        return Instances.of(self._weak).to(self.marks.device)

    @cached_property
    def instances(self) -> Instances:
        """The weak instances, and the masks' connected components."""
        marks = self.marks.cpu().numpy().copy()
        for point in (instance for instance in self._weak if instance.kind is Kind.POINT):
            marks[point.image].flat[point.voxels] = self.num_classes
        masks = [found for image, one in enumerate(marks) for found in mask_components(image, one, self.num_classes)]
        return Instances.of(self._weak + masks).to(self.marks.device)

    @cached_property
    def present(self) -> Tensor:
        """(B, C), true where annotation of any kind shows that an image holds a class."""
        present = self.candidates.new_zeros(len(self.marks), self.num_classes + 1)
        present = present.scatter(1, self.marks.flatten(1), True)[:, :-1]
        present[self.weak_instances.images, self.weak_instances.labels] = True
        return present

    @cached_property
    def _weak(self) -> list[Instance]:
        return list(self.find_weak())


def place(presence: Presence, image: int, to_view: np.ndarray, shape: Sequence[int]) -> Iterator[Instance]:
    """The presence as an instance of a view, if any of its bags is wholly inside.

    Each voxel is carried forward by `to_view`, a homogeneous matrix, so none that holds the class can be skipped.
    """
    offsets = np.indices(presence.region.shape).reshape(len(shape), -1)
    positions = offsets + np.array(presence.region.start)[:, None]
    moved = np.rint(to_view[:-1, :-1] @ positions + to_view[:-1, -1:]).astype(np.int64)
    outside = ((moved < 0) | (moved >= np.array(shape)[:, None])).any(0)
    flat = np.ravel_multi_index(tuple(moved), shape, mode="clip")
    voxels, bags, count = [], [], 0
    for plane in [offsets[axis] for axis in presence.tight_axes] or [np.zeros_like(flat)]:
        whole = np.bincount(plane[outside], minlength=plane[-1] + 1) == 0
        kept = whole[plane]
        voxels.append(flat[kept])
        bags.append(whole.cumsum()[plane[kept]] - 1 + count)
        count += whole.sum()
    if count:
        yield Instance(image, presence.label, presence.kind, np.concatenate(voxels), np.concatenate(bags))
