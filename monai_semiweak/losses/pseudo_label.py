"""Pseudo-label filtering (section 6.2.3): predictions become targets, among the classes that annotation allows."""

from torch import Tensor
from torch.nn import functional as F

from monai_semiweak.losses.candidate import filter_logits, masked_mean
from monai_semiweak.losses.loss import Loss


def filtered_probabilities(logits: Tensor, candidates: Tensor) -> Tensor:
    """The softmax over each voxel's candidates, without gradient. An annotated voxel is one-hot (II.25)."""
    return filter_logits(logits.detach(), candidates).softmax(1)


def voxel_mean(values: Tensor, mask: Tensor | None) -> Tensor:
    """The mean of (B, channels, *spatial) within `mask`, (B, 1, *spatial), if given. The mean of nothing is 0."""
    return values.sum() / max(values.numel(), 1) if mask is None else masked_mean(values, mask)


class PseudoLabelLoss(Loss):
    """Cross-entropy against the likeliest candidate of another prediction: the thesis's L_PLF.

    Args:
        threshold: FixMatch's. A voxel whose filtered probability is lower counts as zero.
    """

    def __init__(self, *, threshold: float = 0.0) -> None:
        super().__init__()
        self.threshold = threshold

    def forward(self, logits: Tensor, guide: Tensor, candidates: Tensor, mask: Tensor | None = None) -> Tensor:
        """`guide` is the logits that give the labels. `mask`, (B, 1, *spatial), says which voxels count."""
        confidence, labels = filtered_probabilities(guide, candidates).max(1)
        losses = F.cross_entropy(logits.float(), labels, reduction="none") * (confidence >= self.threshold)
        return voxel_mean(losses[:, None], mask)
