"""Supervision by candidates: one loss for masks, slices, scribbles and whatever weak annotation rules out."""

import torch
from torch import Tensor

from monai_semiweak.losses.loss import Loss
from monai_semiweak.losses.probabilities import class_probabilities

# Stands for minus infinity, whose gradients are not finite.
RULED_OUT = -1e4
# Keeps the logarithm of a probability finite.
TINY = 1e-30
# Keeps a class that a patch only grazes from taking over the step.
FEW_VOXELS = 30


def filter_logits(logits: Tensor, candidates: Tensor) -> Tensor:
    """Logits in float32 whose softmax gives no probability to a class that is ruled out (section 6.2.3)."""
    return torch.where(candidates, logits.float(), RULED_OUT)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean where `mask` holds, and 0 where it holds nowhere."""
    return (values * mask).sum() / mask.expand_as(values).sum().clamp(min=1)


def candidate_losses(
    probabilities: Tensor, candidates: Tensor, *, include_background: bool = False, balance: float = 0.0
) -> tuple[Tensor, Tensor]:
    """Cross-entropy and Dice.

    The first is minus the log probability of the candidate set, over the voxels where it rules anything out. The second
    is one minus the batch's soft Dice, each class on the voxels that certainly are or are not that class.

    In the cross-entropy, the voxels of a class n times smaller than the batch's largest structure weigh n ** `balance`.
    """
    allowed = candidates.bool().view(torch.uint8).float()  # by way of bytes, which convert faster
    count, kept = allowed.sum(1, keepdim=True), probabilities * allowed
    surprise = -(kept.sum(1, keepdim=True) + TINY).log()
    certain = allowed * (count == 1)
    overlap, ruled_out = class_sums(kept * certain), class_sums(probabilities - kept)
    sizes, weights = class_sums(certain), (count < allowed.shape[1]).float()
    if balance:
        # Weighing all structures against the background would make each come out too large.
        largest = sizes[int(not include_background) :].max()
        by_class = ((largest + FEW_VOXELS) / (sizes + FEW_VOXELS)).clamp(min=1) ** balance - 1
        weights += (certain * by_class.view(-1, *(1,) * (certain.ndim - 2))).sum(1, keepdim=True)
    return masked_mean(surprise, weights), dice_loss(overlap, overlap + ruled_out + sizes, include_background)


def candidate_cross_entropy(logits: Tensor, candidates: Tensor) -> Tensor:
    return candidate_losses(class_probabilities(logits), candidates)[0]


def class_sums(values: Tensor) -> Tensor:
    return values.flatten(2).sum(2).sum(0)


def dice_loss(overlap: Tensor, sizes: Tensor, include_background: bool) -> Tensor:
    """From each class's overlap, and the sum of its predicted and true sizes."""
    return 1 - ((2 * overlap + 1) / (sizes + 1))[int(not include_background) :].mean()


class CandidateLoss(Loss):
    """Cross-entropy plus Dice on what the annotation knows. Unannotated voxels add nothing.

    Takes logits and boolean candidates, both (B, C, *spatial); see `Targets.from_labels`.
    """

    def __init__(self, *, dice_weight: float = 1.0, include_background: bool = False) -> None:
        super().__init__()
        self.dice_weight, self.include_background = dice_weight, include_background

    def forward(self, logits: Tensor, candidates: Tensor) -> Tensor:
        if logits.shape != candidates.shape:
            raise ValueError(f"logits are {tuple(logits.shape)} but candidates are {tuple(candidates.shape)}")
        cross_entropy, dice = candidate_losses(
            class_probabilities(logits), candidates, include_background=self.include_background
        )
        return cross_entropy + self.dice_weight * dice
