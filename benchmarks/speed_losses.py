"""The losses alone, forward and backward, at the thesis's sizes and in float32."""

import numpy as np
import torch
from torch import Tensor

from benchmarks import plain
from benchmarks.speed_row import Row, Setting
from monai_semiweak.annotations import Annotation, AnnotationBuilder, derive
from monai_semiweak.annotations.targets import Targets
from monai_semiweak.losses import Con2RLoss, DSPLoss


def organelles(side: int, num_classes: int, rng: np.random.Generator) -> np.ndarray:
    """A label map of discs on a grid: 81 of them at a side of 200."""
    labels, (rows, columns) = np.zeros((side, side), np.uint8), np.ogrid[:side, :side]
    for row, column in 11 + 22 * np.indices((side // 22,) * 2).reshape(2, -1).T:
        labels[np.hypot(rows - row, columns - column) < rng.uniform(3, 10)] = rng.integers(1, num_classes)
    return labels


def mixed_annotations(maps: list[np.ndarray], num_classes: int) -> list[Annotation]:
    """Equal shares of masks, boxes, points, image-level labels and nothing, in this order."""
    annotations, classes = [], range(1, num_classes)
    for position, labels in enumerate(maps):
        builder = AnnotationBuilder(labels.shape, num_classes)
        match 5 * position // len(maps):
            case 0:
                builder.mask(labels)
            case 1:
                builder.boxes(derive.boxes(labels, classes), exhaustive=True)
            case 2:
                builder.points(derive.points(labels, classes), exhaustive=True)
            case 3:
                builder.image_labels(derive.image_labels(labels, classes))
        annotations.append(builder.build())
    return annotations


def with_gradient(loss: Tensor, of: Tensor) -> tuple[Tensor, Tensor]:
    return loss.detach(), torch.autograd.grad(loss, of)[0]


class Con2RLossRow(Row):
    title = "Con2R loss; 2×64×32×110×110, 3,375 samples"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        shape = (32, 110, 110)
        self.embeddings = torch.randn(2, 64, *shape, device=self.device, requires_grad=True)
        self.probabilities = (3 * torch.randn(2, 4, *shape, device=self.device)).softmax(1)
        self.voxels = torch.randint(np.prod(shape), (2, 2, 3375), device=self.device)

    def ours(self) -> tuple[Tensor, Tensor]:
        return with_gradient(Con2RLoss()(self.embeddings, self.probabilities, *self.voxels), self.embeddings)

    def baseline(self) -> tuple[Tensor, Tensor]:
        loss = plain.con2r(self.embeddings, self.probabilities, *self.voxels, (32, 32, 32))
        return with_gradient(loss, self.embeddings)


class DSPLossRow(Row):
    """Both sides start from the annotations, so finding the masks' components is timed too."""

    title = "DSP loss; 10 mixed images of 200×200, 11 classes, 81 structures each"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.annotations = mixed_annotations([organelles(200, 11, self.rng) for _ in range(10)], 11)
        self.logits = (3 * torch.randn(10, 11, 200, 200, device=self.device)).requires_grad_()

    def ours(self) -> tuple[Tensor, Tensor]:
        return with_gradient(DSPLoss()(self.logits, Targets.of(self.annotations, self.device)), self.logits)

    def baseline(self) -> tuple[Tensor, Tensor]:
        return with_gradient(plain.dsp(self.logits, self.annotations), self.logits)
