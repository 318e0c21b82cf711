from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from monai_semiweak.annotations.annotation import Annotation
from monai_semiweak.annotations.components import mask_components
from monai_semiweak.annotations.instances import Instances, VoxelLists
from monai_semiweak.annotations.placement import place_all
from monai_semiweak.uploading import upload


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
    find_weak: Callable[[], Iterator[VoxelLists]]

    @classmethod
    def of(cls, annotations: Sequence[Annotation], device: torch.device | str = "cpu") -> Targets:
        """Batch annotations of one shape."""
        shape = annotations[0].shape

        def find_weak() -> Iterator[VoxelLists]:
            presences = [presence for annotation in annotations for presence in annotation.presences]
            images = np.arange(len(annotations)).repeat([len(annotation.presences) for annotation in annotations])
            yield place_all(presences, images, np.eye(len(shape) + 1), shape)

        index = torch.from_numpy(np.stack([annotation.index for annotation in annotations], dtype=np.int64))
        return cls.from_index(upload(index, device), annotations, find_weak)

    @classmethod
    def from_labels(cls, labels: Tensor, num_classes: int) -> Targets:
        """MONAI's label batch, (B, 1, *spatial), in which any value outside 0 to C - 1 means unannotated."""
        maps = labels[:, 0].float().round().long().cpu().numpy()
        return cls.of([Annotation.from_labels(one, num_classes) for one in maps], labels.device)

    @classmethod
    def from_index(
        cls, index: Tensor, annotations: Sequence[Annotation], find_weak: Callable[[], Iterator[VoxelLists]]
    ) -> Targets:
        """`index` holds, for each image, rows of its own annotation's table."""
        count = annotations[0].num_classes
        tables = np.zeros((len(annotations), count, max(len(one.table) for one in annotations)), bool)
        for table, annotation in zip(tables, annotations):
            table[:, : len(annotation.table)] = annotation.table.T
        # Looking up is what costs, so one byte fetches eight classes.
        packed = upload(torch.from_numpy(np.packbits(tables, 1, bitorder="little")), index.device)
        packed = packed.gather(2, index.long().flatten(1)[:, None].expand(-1, packed.shape[1], -1))
        bits = packed.new_empty(len(index), count, packed.shape[2])
        places = 1 << torch.arange(8, dtype=torch.uint8, device=index.device)[:, None]
        for byte, eight in zip(packed.split(1, 1), bits.split(8, 1)):
            torch.bitwise_and(byte, places[: eight.shape[1]], out=eight)
        candidates = bits.clamp_(max=1).view(torch.bool).unflatten(2, index.shape[1:])
        return cls(candidates, index.clamp(max=count), find_weak)

    @property
    def num_classes(self) -> int:
        return self.candidates.shape[1]

    @cached_property
    def marks_on_cpu(self) -> np.ndarray:
        """The first use waits for a GPU."""
        return self.marks.cpu().numpy()

    @cached_property
    def weak_instances(self) -> Instances:
        """Points, boxes and image-level labels."""
        return Instances.of(self.weak).to(self.marks.device)

    @cached_property
    def instances(self) -> Instances:
        """The weak instances, and the masks' connected components."""
        marks = self.marks_on_cpu.astype(np.min_scalar_type(self.num_classes))
        images, _, *positions = self.weak.points(marks.shape[1:])
        marks[images, *positions] = self.num_classes
        return Instances.of(self.weak, mask_components(marks, self.num_classes)).to(self.marks.device)

    @cached_property
    def present(self) -> Tensor:
        """(B, C), true where annotation of any kind shows that an image holds a class."""
        present = self.candidates.new_zeros(len(self.marks), self.num_classes + 1)
        present = present.scatter(1, self.marks.flatten(1), True)[:, :-1]
        return present.index_put((self.weak_instances.images, self.weak_instances.labels), present.new_ones(()))

    @cached_property
    def weak(self) -> VoxelLists:
        """Points, boxes and image-level labels, on the CPU."""
        return VoxelLists.join(self.find_weak())
