import numpy as np
import torch
from torch import Tensor

from monai_semiweak.augmentation.cutout import random_blocks
from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.losses.candidate import TINY, class_sums, dice_loss
from monai_semiweak.losses.edge import edge_loss
from monai_semiweak.losses.probabilities import class_probabilities
from monai_semiweak.methods.method import Method, Setup
from monai_semiweak.networks import Segmenter


class SelfTraining(Method):
    """Learns the previous stage's predictions, corrected by the annotation, in one pass a step.

    The teacher saw clean, whole scans. The student sees augmented patches with a block of another patch pasted in, so
    it has to do more than copy.

    Args:
        paste: the share of batches in which patches trade a block.
        sharpen: the power to which the teacher's probabilities are raised.
        background: the factor on the teacher's probability of background, before that.
        weight: of the pseudo-labels' losses.
        edges: the weight of the loss that draws outlines to the edges in the image, for annotation that shows none.
    """

    offline_labels = True
    # Under pasted patches' statistics, structures in a clean scan come out too large, and more so with each round.
    remeasures = True

    def __init__(
        self,
        network: Segmenter,
        setup: Setup,
        *,
        paste: float = 0.5,
        sharpen: float = 2.0,
        background: float = 1.0,
        weight: float = 1.0,
        edges: float = 0.0,
    ) -> None:
        super().__init__(network, setup)
        self.paste, self.sharpen, self.background, self.weight = paste, sharpen, background, weight
        self.edges = edges

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        if batch.pseudo_labels is None:
            raise ValueError("self_training needs an earlier stage to learn from")
        if batch.rng.random() < self.paste:
            # Trading blocks twice puts them back, so the logits return to the patches that they belong to.
            size = (np.array(self.setup.patch) * batch.rng.uniform(0.4, 0.8, len(self.setup.patch))).astype(int)
            block = random_blocks(batch.image[:1], size.clip(1).tolist(), 1, 1.0, batch.rng)
            logits = _trade(self.network(_trade(batch.image, block)), block)
        else:
            logits = self.network(batch.image)

        allowed = (batch.targets.candidates & batch.inside).view(torch.uint8)
        target = batch.pseudo_labels**self.sharpen * allowed
        target[:, 0] *= self.background**self.sharpen
        target = target / (target.sum(1, keepdim=True) + TINY)
        labelled, probabilities = target.sum(1, keepdim=True), class_probabilities(logits)
        cross_entropy = -(target * (probabilities + TINY).log()).sum() / labelled.sum().clamp(min=1)
        sizes = class_sums(probabilities * labelled) + class_sums(target)
        dice = dice_loss(class_sums(probabilities * target), sizes, not self.setup.background)
        masks = slice(batch.num_masks)
        losses = self.annotation_losses(probabilities[masks], batch.targets.candidates[masks])
        losses["pseudo_label"] = self.weight * (cross_entropy + self.setup.dice_weight * dice)
        if self.edges:
            losses["edges"] = self.edges * edge_loss(probabilities, batch.intensities, batch.inside, batch.rng)
        return losses


def _trade(batch: Tensor, block: Tensor) -> Tensor:
    """Swap a block between the first patch and the last, the second and the last but one, and so on."""
    return torch.where(block, batch.flip(0), batch)
