"""Invariant Information Clustering (Ji et al., ICCV 2019; the thesis's appendix A.1)."""

import torch
from torch import Tensor

from monai_semiweak.losses.loss import Loss


class IICLoss(Loss):
    """Minus the mutual information between a voxel's cluster in one view and its neighbours' in another.

    Args:
        displacement: how many voxels away, along each axis, a neighbour may be.
    """

    def __init__(self, *, displacement: int = 5) -> None:
        super().__init__()
        self.displacement = displacement

    def forward(self, logits: Tensor, other: Tensor, mask: Tensor | None = None) -> Tensor:
        """Two aligned views' logits, (B, clusters, *spatial), and which voxels count, (B, 1, *spatial)."""
        with torch.autocast(logits.device.type, enabled=False):
            first, second = (view.float().softmax(1) * (1 if mask is None else mask) for view in (logits, other))
            # The sum over displacements is a box filter. Each turn filters the first spatial axis and moves it last.
            for size in logits.shape[2:]:
                places = torch.arange(size, device=logits.device)
                second = second.movedim(2, -1) @ ((places[:, None] - places).abs() <= self.displacement).float()
            counts = (first.flatten(2) @ second.flatten(2).mT).sum(0)
        joint = (counts + counts.T) / (2 * counts.sum()).clamp(min=1e-12)
        return _entropy(joint) - 2 * _entropy(joint.sum(0))


def _entropy(probabilities: Tensor) -> Tensor:
    return -(probabilities * probabilities.clamp(min=1e-12).log()).sum()
