"""Decoupled Semantic Prototypes (Reiß et al., CVPR 2023; the thesis's equations II.34 and IV.9)."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.modules.loss import _Loss

from monai_semiweak.annotations import Kind
from monai_semiweak.annotations.instances import KINDS, Instances
from monai_semiweak.annotations.targets import Targets

EPSILON = 1e-7


def decoupled_totals(scores: Tensor, candidates: Tensor) -> Tensor:
    """Z_c of equation II.34, (C,): all other classes' `scores`, and the class's own where it is ruled out."""
    axes = (0, *range(2, scores.ndim))
    others = 1 - torch.eye(scores.shape[1], device=scores.device)
    # Added up from its parts: subtracting a class's total from the grand total would cancel in float32.
    return (others * scores.sum(axes)).sum(1) + (scores * ~candidates).sum(axes)


def _pool(instances: Instances, scores: Tensor) -> Tensor:
    """`instances.pool`, but a label of a whole image takes a plain mean, which is far cheaper than its voxel list."""
    if not scores.is_cpu:
        return instances.pool(scores)
    first_bags = torch.searchsorted(instances.instance_of_bag, torch.arange(len(instances) + 1))
    edges = torch.searchsorted(instances.bag_of_voxel, first_bags)
    whole = instances.of_kind(Kind.IMAGE) & (edges.diff() == scores.shape[2:].numel())
    if not whole.any():
        return instances.pool(scores)
    between = list(zip([0, *edges[1:][whole].tolist()], [*edges[:-1][whole].tolist(), None]))
    voxels, bags = (
        torch.cat([column[start:stop] for start, stop in between])
        for column in (instances.voxels, instances.bag_of_voxel)
    )
    others = replace(instances, voxels=voxels, bag_of_voxel=bags).pool(scores)
    return torch.where(whole, scores.flatten(2).mean(2)[instances.images, instances.labels], others)


class DSPLoss(_Loss):
    """Contrasts each annotated instance with all scores in the batch that cannot belong to its class.

    Args:
        mask_weight, box_weight, point_weight, image_weight: the λ of each kind of instance.
        softmax: pool and add up probabilities, as the authors' release does, rather than equation IV.8's raw scores.
    """

    def __init__(
        self,
        *,
        mask_weight: float = 0.1,
        box_weight: float = 0.1,
        point_weight: float = 0.1,
        image_weight: float = 0.1,
        softmax: bool = False,
    ) -> None:
        super().__init__()
        weights = {Kind.MASK: mask_weight, Kind.BOX: box_weight, Kind.POINT: point_weight, Kind.IMAGE: image_weight}
        self.weights = torch.tensor([weights.get(kind, 0.0) for kind in KINDS])
        self.softmax = softmax

    def forward(self, logits: Tensor, targets: Targets, mask: Tensor | None = None) -> Tensor:
        """`logits`, (B, C, *spatial), are a `PrototypeHead`'s s / τ. Only voxels in `mask` give negatives."""
        logits, instances = logits.float().contiguous(), targets.instances
        if not len(instances):
            return logits.sum() * 0
        if self.softmax:
            scores, shift = logits.softmax(1), logits.new_zeros(())
            positives = (_pool(instances, scores) + EPSILON).log()
        else:
            shift = logits.detach().amax()
            scores, positives = (logits - shift).exp(), _pool(instances, logits)
        totals = decoupled_totals(scores if mask is None else scores * mask, targets.candidates)
        losses = (totals.clamp(min=1e-30).log() + shift)[instances.labels] - positives
        # Equation IV.8 averages the instances of one kind and class.
        groups = instances.kinds * len(totals) + instances.labels
        counts = totals.new_zeros(len(KINDS) * len(totals)).index_add_(0, groups, torch.ones_like(losses))
        return (self.weights.to(losses.device, non_blocking=True)[instances.kinds] * losses / counts[groups]).sum()
