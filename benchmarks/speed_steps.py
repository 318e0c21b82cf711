"""Whole training steps on the thesis's networks: strong view, passes, losses, backward pass and update.

The baselines run the same layers in float32 and PyTorch's default layout, with the losses of plain.py.
"""

from dataclasses import replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from benchmarks import plain
from benchmarks.speed_losses import mixed_annotations, organelles
from benchmarks.speed_row import Row, Setting
from monai_semiweak.allocator import keep_freed_memory
from monai_semiweak.annotations import Annotation, Kind
from monai_semiweak.annotations.targets import Targets
from monai_semiweak.augmentation.views import strong_view
from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.engine.hardware import place
from monai_semiweak.engine.precision import autocast
from monai_semiweak.engine.training.trainer import seeded
from monai_semiweak.methods import METHODS, Setup
from monai_semiweak.methods.passes import predicting, untracked
from monai_semiweak.networks import Segmenter, ThesisUNet2D, ThesisUNet3D


def plain_logits(network: Segmenter, image: Tensor) -> Tensor:
    return network.head(plain.unet_features(network, image)[-1])


class Step(Row):
    """Compares the first step's loss, and the gradient of the network's head."""

    tolerance = 0.1  # bfloat16 keeps under three digits

    def build(
        self, name: str, network: Segmenter, annotations: list[Annotation], labels: np.ndarray, **options: float
    ) -> None:
        self.annotations = annotations
        self.kinds = tuple(next(kind for kind in Kind if kind in one.kinds) for one in annotations)
        self.masks = self.kinds.count(Kind.MASK)
        image = labels / labels.std() + self.rng.normal(size=labels.shape)
        self.image = torch.tensor(image, dtype=torch.float32, device=self.device)[:, None]
        self.candidates = torch.as_tensor(np.stack([one.candidates for one in annotations])).to(self.device)
        setup = Setup(annotations[0].num_classes, labels.shape[1:])
        self.method = METHODS[name](network, setup, **options).to(self.device)

    def prepare(self, side: str) -> None:
        if side == "ours":
            keep_freed_memory()
            place(self.method, self.device)
        self.optimizer = torch.optim.SGD(self.method.parameters(), 0.01, momentum=0.9)

    def ours(self) -> tuple[Tensor, Tensor]:
        targets, inside = Targets.of(self.annotations, self.device), torch.ones_like(self.image, dtype=torch.bool)
        with autocast(self.device):
            losses = self.method(Batch(self.image, targets, inside, self.kinds, seeded(0)))
        return self.update(sum(losses.values()))

    def baseline(self) -> tuple[Tensor, Tensor]:
        return self.update(self.plain_loss(seeded(0)))

    def plain_loss(self, rng: np.random.Generator) -> Tensor:
        raise NotImplementedError

    def supervised(self, logits: Tensor) -> Tensor:
        pair = logits[: self.masks], self.candidates[: self.masks]
        return plain.candidate_cross_entropy(*pair) + plain.candidate_dice(*pair)

    def update(self, loss: Tensor) -> tuple[Tensor, Tensor]:
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        with torch.no_grad():
            self.method.after_step()
        return loss.detach(), torch.cat([weight.grad.flatten() for weight in self.method.network.head.parameters()])


class Con2RStep(Step):
    """One volume with an annotated slice, and one with none. The method draws a hundredth of the patch."""

    reduced = 16, 56

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        depth, side = (32, 110) if setting.full else self.reduced
        self.title = f"Con2R step; 3D U-Net, 2×{depth}×{side}×{side}"
        labels = np.stack([organelles(side, 4, self.rng) for _ in range(2)])[:, None].repeat(depth, 1)
        one_slice = np.where(np.arange(depth)[:, None, None] == depth // 2, labels[0], 4)
        annotations = [Annotation.from_labels(one_slice, 4), Annotation.unlabelled(one_slice.shape, 4)]
        self.build("con2r", ThesisUNet3D(), annotations, labels)

    def plain_loss(self, rng: np.random.Generator) -> Tensor:
        method, network = self.method, self.method.network
        view = strong_view(self.image, method.setup.strong, rng)
        voxels = torch.multinomial((~view.cut).flatten(1) + 1e-12, 2 * method.num_samples, replacement=True)
        embeddings = method.embed(plain.unet_features(network, view.image)[-1])
        logits = plain_logits(network, self.image[:1])
        with torch.no_grad():
            probabilities = plain.filtered(torch.cat([logits, plain_logits(network, self.image[1:])]), self.candidates)
        size = (method.receptive_size,) * 3
        return self.supervised(logits) + plain.con2r(embeddings, probabilities, *voxels.chunk(2, 1), size)


class MixedStep(Step):
    """On 2D images of which a fifth each has masks, boxes, points, image-level labels and nothing."""

    name: str
    label: str
    reduced = 5, 128
    options: ClassVar[dict[str, float]] = {}

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        count, side = (10, 200) if setting.full else self.reduced
        self.title = f"{self.label} step; 2D U-Net, {count}×{side}×{side}"
        maps = [organelles(side, 11, self.rng) for _ in range(count)]
        network = ThesisUNet2D(out_channels=11, head=METHODS[self.name].head)
        self.build(self.name, network, mixed_annotations(maps, 11), np.stack(maps), **self.options)


class MeanTaughtStep(MixedStep):
    name, label = "mean_taught", "Mean-taught"

    def plain_loss(self, rng: np.random.Generator) -> Tensor:
        method = self.method
        features = plain.unet_features(method.network, self.image)
        logits = method.network.head(features[-1])
        view = strong_view(self.image, replace(method.setup.strong, cutouts=0), rng)
        with predicting(method.teacher):
            teacher = plain_logits(method.teacher, view.image)
        return self.supervised(logits) + plain.taught(logits, method.heads(features), teacher, self.candidates)


class DSPStep(MixedStep):
    name, label = "dsp", "DSP"
    options: ClassVar = {"weight": 0.1}

    def plain_loss(self, rng: np.random.Generator) -> Tensor:
        network = self.method.network

        def logits(image: Tensor) -> Tensor:
            embeddings = network.head.embed(plain.unet_features(network, image)[-1])
            return plain.prototype_logits(embeddings, network.head.prototypes)

        weak, view = logits(self.image), strong_view(self.image, self.method.setup.strong, rng)
        with untracked(network):
            strong = logits(view.image)
        pseudo = plain.pseudo_label(strong, weak, self.candidates, mask=~view.cut)
        contrast = sum(
            plain.dsp(one, self.annotations, **self.options) for one in (weak, torch.where(view.cut, weak, strong))
        )
        return self.supervised(weak) + pseudo + contrast
