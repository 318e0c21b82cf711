"""Decoupled Semantic Prototypes (Reiß et al., CVPR 2023; the thesis's equations II.34 and IV.9)."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.modules.loss import _Loss

from monai_semiweak.annotations import Kind
from monai_semiweak.annotations.instances import KINDS
from monai_semiweak.annotations.targets import Targets
from monai_semiweak.losses.con2r import EPSILON, LOG2_E


class _LogTotals(torch.autograd.Function):
    """log Z_c of equation II.34, (C,): all other classes' exp(scores), and the class's own where it is ruled out.

    Autograd would make five tensors of the scores' size. This makes two, and works on an image at a time, in the cache.
    """

    @staticmethod
    def forward(ctx: Any, scores: Tensor, candidates: Tensor, mask: Tensor | None) -> Tensor:
        shift, terms = scores.amax(), torch.empty_like(scores)
        every, ruled_out = scores.new_zeros(2, scores.shape[1])
        for image, own in enumerate(terms):
            torch.sub(scores[image], shift, out=own).mul_(LOG2_E).exp2_()
            if mask is not None:
                own *= mask[image].float()
            every += own.sum(1)
            ruled_out += _ruled_out(candidates[image]).mul_(own).sum(1)
        # Added up from its parts: subtracting a class's total from the grand total would cancel in float32.
        totals = (_of_the_others(every) + ruled_out).clamp(min=1e-30)
        ctx.save_for_backward(terms, candidates, totals)
        return totals.log() + shift

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, None, None]:
        terms, candidates, totals = ctx.saved_tensors
        own, gradient = outer / totals, torch.empty_like(terms)
        others = _of_the_others(own)
        for image, part in enumerate(gradient):
            factors = _ruled_out(candidates[image]).mul_(own[:, None]).add_(others[:, None])
            torch.mul(factors, terms[image], out=part)
        return gradient, None, None


def _ruled_out(candidates: Tensor) -> Tensor:
    # A processor converts bytes several times faster than booleans.
    return (~candidates).view(torch.uint8).float()


def _of_the_others(values: Tensor) -> Tensor:
    return ((1 - torch.eye(len(values), device=values.device)) * values).sum(1)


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
        scores = logits.flatten(2).log_softmax(1) if self.softmax else logits.flatten(2)
        positives = (instances.pool(scores.exp()) + EPSILON).log() if self.softmax else instances.pool(scores)
        totals = _LogTotals.apply(scores, targets.candidates.flatten(2), None if mask is None else mask.flatten(2))
        losses = totals[instances.labels] - positives
        # Equation IV.8 averages the instances of one kind and class.
        groups = instances.kinds * len(totals) + instances.labels
        counts = totals.new_zeros(len(KINDS) * len(totals)).index_add_(0, groups, torch.ones_like(losses))
        return (self.weights.to(losses.device, non_blocking=True)[instances.kinds] * losses / counts[groups]).sum()
