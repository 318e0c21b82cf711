"""Multi-label Deep Supervision (Reiß et al., CVPR 2021; the thesis's equation II.9)."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from monai_semiweak.losses.candidate import masked_mean
from monai_semiweak.losses.loss import Loss


def multi_label_loss(logits: Tensor, present: Tensor, possible: Tensor) -> Tensor:
    """Binary cross-entropy (II.8), wherever a class is known to be present or cannot be."""
    losses = F.binary_cross_entropy_with_logits(logits.float().contiguous(), present.float(), reduction="none")
    return masked_mean(losses, present | ~possible)


def _pool(flags: Tensor, shape: Sequence[int]) -> Tensor:
    """Max pooling of booleans, (B, C, *spatial). Where sizes do not divide, neighbouring cells share voxels."""
    for axis, cells in enumerate(shape, 2):
        size = flags.shape[axis]
        if size == 2 * cells:
            flags = torch.logical_or(*flags.unflatten(axis, (cells, 2)).unbind(axis + 1))
        elif size != cells:
            edges, counts = torch.arange(cells + 1, device=flags.device) * size, flags.cumsum(axis)
            first, last = edges[:-1] // cells, (edges[1:] - 1) // cells
            flags = flags.index_select(axis, first) | (
                counts.index_select(axis, last) > counts.index_select(axis, first)
            )
    return flags


class MultiLabelDeepSupervisionLoss(Loss):
    """Each cell of each level predicts every class that lies in its footprint.

    A cell is positive for a class if a voxel in it is known to be that class, negative if none can be, and otherwise
    left out.
    """

    def forward(self, logits: Sequence[Tensor], candidates: Tensor) -> Tensor:
        """`logits` holds one map, (B, C, *size), for each level, in any order. `candidates` is (B, C, *spatial)."""
        present, possible = candidates & (candidates.sum(1, keepdim=True) == 1), candidates
        losses = []
        for level in sorted(logits, key=lambda level: -level.shape[2:].numel()):
            present, possible = _pool(present, level.shape[2:]), _pool(possible, level.shape[2:])
            losses.append(multi_label_loss(level, present, possible))
        return torch.stack(losses).mean()
