"""Decoupled Semantic Prototypes (Reiß et al., CVPR 2023; the thesis's equations II.34 and IV.9)."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from monai_semiweak.annotations import Kind
from monai_semiweak.annotations.instances import KINDS
from monai_semiweak.annotations.targets import Targets
from monai_semiweak.losses.con2r import EPSILON, LOG2_E
from monai_semiweak.losses.loss import Loss
from monai_semiweak.uploading import upload

PIECE_VALUES = 2**20


class _Readout(torch.autograd.Function):
    """All that the loss reads from the scores, (B, C, voxels): log Z_c, those at `positions`, and each map's mean.

    Z_c of equation II.34 adds up all other classes' exp(scores), and the class's own where it is ruled out. Autograd
    would make eight tensors of the scores' size. This makes one, the exponentials, and turns it into the gradient.
    """

    @staticmethod
    def forward(
        ctx: Any, scores: Tensor, candidates: Tensor, mask: Tensor | None, positions: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        # A processor converts bytes several times faster than booleans.
        ruled_out, pieces = candidates.view(torch.uint8) ^ 1, _pieces(scores)
        ctx.terms, scratch = torch.empty_like(scores), torch.empty_like(scores[pieces[0]])
        tops, sums, every, excluded = scores.new_empty(4, *scores.shape[:2])
        for piece in pieces:
            own, top = scores[piece], scores[piece].amax()
            tops[piece], sums[piece] = top, own.sum(2)
            terms = _terms(own, top, None if mask is None else mask[piece], ctx.terms[piece])
            every[piece], excluded[piece] = terms.sum(2), scratch[: len(own)].copy_(ruled_out[piece]).mul_(terms).sum(2)
        shift = tops.amax()
        scales = (tops - shift).exp()
        # Added up from its parts: subtracting a class's total from the grand total would cancel in float32.
        totals = (_of_the_others((scales * every).sum(0)) + (scales * excluded).sum(0)).clamp(min=1e-30)
        ctx.save_for_backward(scores, ruled_out, mask, positions, tops, scales, totals)
        return totals.log() + shift, scores.view(-1).index_select(0, positions), sums / scores.shape[2]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_totals: Tensor, of_values: Tensor, of_means: Tensor) -> tuple[Tensor, None, None, None]:
        scores, ruled_out, mask, positions, tops, scales, totals = ctx.saved_tensors
        gradient, ctx.terms = ctx.terms, None
        if gradient is None:  # An earlier pass through a retained graph has used them up.
            gradient = _terms(scores, tops[..., None], mask, torch.empty_like(scores))
        rates, pieces = of_totals / totals, _pieces(scores)
        factors = torch.stack([scales * rates, scales * _of_the_others(rates), of_means / scores.shape[2]])
        scratch = torch.empty_like(scores[pieces[0]])
        for piece in reversed(pieces):  # The last are still in the cache.
            terms, (own, others, spread) = gradient[piece], factors[:, piece, :, None]
            torch.addcmul(spread, terms, scratch[: len(own)].copy_(ruled_out[piece]).mul_(own).add_(others), out=terms)
        gradient.view(-1).scatter_add_(0, positions, of_values)
        return gradient, None, None, None


def _pieces(scores: Tensor) -> list[slice]:
    """As many images at a time as stay in the cache."""
    step = max(PIECE_VALUES // scores.shape[1:].numel(), 1)
    return [slice(start, start + step) for start in range(0, len(scores), step)]


def _terms(scores: Tensor, shift: Tensor, mask: Tensor | None, out: Tensor) -> Tensor:
    """exp(scores - shift), by way of base two, which is faster."""
    torch.add(shift * -LOG2_E, scores, alpha=LOG2_E, out=out).exp2_()
    return out if mask is None else out.mul_(mask.float())


def _of_the_others(values: Tensor) -> Tensor:
    return ((1 - torch.eye(len(values), device=values.device)) * values).sum(1)


class DSPLoss(Loss):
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
        return (upload(self.weights, losses.device)[instances.kinds] * losses / counts[groups]).sum()
