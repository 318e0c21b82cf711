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


class _Readout(torch.autograd.Function):
    """All that the loss reads from the scores, (B, C, voxels): log Z_c, those at `positions`, and each map's mean.

    Z_c of equation II.34 adds up all other classes' exp(scores), and the class's own where it is ruled out. Autograd
    would make eight tensors of the scores' size. This makes only the gradient, an image at a time, in the cache.
    """

    @staticmethod
    def forward(
        ctx: Any, scores: Tensor, candidates: Tensor, mask: Tensor | None, positions: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        terms, scratch = torch.empty_like(scores[0]), torch.empty_like(scores[0])
        tops, means, every, ruled_out = scores.new_empty(4, *scores.shape[:2])
        for image, own in enumerate(scores):
            tops[image], means[image] = own.amax(), own.mean(1)
            every[image] = _terms(own, tops[image, 0], None if mask is None else mask[image], terms).sum(1)
            ruled_out[image] = _ruled_out(candidates[image], scratch).mul_(terms).sum(1)
        shift = tops.amax()
        every, ruled_out = (((tops - shift).exp() * sums).sum(0) for sums in (every, ruled_out))
        # Added up from its parts: subtracting a class's total from the grand total would cancel in float32.
        totals = (_of_the_others(every) + ruled_out).clamp(min=1e-30)
        ctx.save_for_backward(scores, candidates, mask, positions, shift, totals)
        return totals.log() + shift, scores.view(-1).index_select(0, positions), means

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_totals: Tensor, of_values: Tensor, of_means: Tensor) -> tuple[Tensor, None, None, None]:
        scores, candidates, mask, positions, shift, totals = ctx.saved_tensors
        own, gradient, scratch = of_totals / totals, torch.empty_like(scores), torch.empty_like(scores[0])
        others, spread = _of_the_others(own), of_means / scores.shape[2]
        for image, part in enumerate(gradient):
            factors = _ruled_out(candidates[image], scratch).mul_(own[:, None]).add_(others[:, None])
            terms = _terms(scores[image], shift, None if mask is None else mask[image], part)
            torch.addcmul(spread[image, :, None], terms, factors, out=part)
        gradient.view(-1).scatter_add_(0, positions, of_values)
        return gradient, None, None, None


def _terms(scores: Tensor, shift: Tensor, mask: Tensor | None, out: Tensor) -> Tensor:
    """exp(scores - shift), by way of base two, which is faster."""
    torch.add(shift * -LOG2_E, scores, alpha=LOG2_E, out=out).exp2_()
    return out if mask is None else out.mul_(mask.float())


def _ruled_out(candidates: Tensor, out: Tensor) -> Tensor:
    # A processor converts bytes several times faster than booleans.
    return out.copy_(candidates.view(torch.uint8) ^ 1)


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
        candidates, mask = targets.candidates.flatten(2), None if mask is None else mask.flatten(2)
        totals, values, means = _Readout.apply(scores, candidates, mask, instances.positions(scores.shape))
        if self.softmax:
            positives = (instances.combine(values.exp(), scores.exp().mean(2)) + EPSILON).log()
        else:
            positives = instances.combine(values, means)
        losses = totals[instances.labels] - positives
        # Equation IV.8 averages the instances of one kind and class.
        groups = instances.kinds * len(totals) + instances.labels
        counts = totals.new_zeros(len(KINDS) * len(totals)).index_add_(0, groups, torch.ones_like(losses))
        return (self.weights.to(losses.device, non_blocking=True)[instances.kinds] * losses / counts[groups]).sum()
