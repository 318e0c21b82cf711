"""Supervision by candidates: one loss for masks, slices, scribbles and whatever weak annotation rules out."""

import torch
from torch import Tensor
from torch.nn.modules.loss import _Loss

# Stands for minus infinity, whose gradients are not finite.
RULED_OUT = -1e4


def filter_logits(logits: Tensor, candidates: Tensor) -> Tensor:
    """Logits in float32 whose softmax gives no probability to a class that is ruled out (section 6.2.3)."""
    return torch.where(candidates, logits.float(), RULED_OUT)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean where `mask` holds, and 0 where it holds nowhere."""
    return (values * mask).sum() / mask.expand_as(values).sum().clamp(min=1)


def candidate_cross_entropy(logits: Tensor, candidates: Tensor) -> Tensor:
    """Minus the log probability of the candidate set, averaged over the voxels where it rules anything out."""
    losses = logits.float().logsumexp(1) - filter_logits(logits, candidates).logsumexp(1)
    return masked_mean(losses, ~candidates.all(1))


def candidate_dice(logits: Tensor, candidates: Tensor, *, include_background: bool = False) -> Tensor:
    """One minus the batch's soft Dice, each class on the voxels that certainly are or are not that class."""
    certain = candidates & (candidates.sum(1, keepdim=True) == 1)
    return soft_dice(logits.float().softmax(1) * (certain | ~candidates), certain, include_background)


def soft_dice(probabilities: Tensor, target: Tensor, include_background: bool = False) -> Tensor:
    axes = (0, *range(2, target.ndim))
    dice = (2 * (probabilities * target).sum(axes) + 1) / (probabilities.sum(axes) + target.sum(axes) + 1)
    return 1 - dice[int(not include_background) :].mean()


class CandidateLoss(_Loss):
    """Cross-entropy plus Dice on what the annotation knows. Unannotated voxels add nothing.

    Takes logits and boolean candidates, both (B, C, *spatial); see `Targets.from_labels`.
    """

    def __init__(self, *, dice_weight: float = 1.0, include_background: bool = False) -> None:
        super().__init__()
        self.dice_weight, self.include_background = dice_weight, include_background

    def forward(self, logits: Tensor, candidates: Tensor) -> Tensor:
        if logits.shape != candidates.shape:
            raise ValueError(f"logits are {tuple(logits.shape)} but candidates are {tuple(candidates.shape)}")
        dice = candidate_dice(logits, candidates, include_background=self.include_background)
        return candidate_cross_entropy(logits, candidates) + self.dice_weight * dice
