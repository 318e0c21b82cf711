"""Contrastive Constrained Regularization (Reiß et al., ECCV 2022; the thesis's equations II.17 to II.24)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from monai_semiweak.losses.loss import Loss

EPSILON = 1e-7
# Powers of two are several times quicker than `exp` on some processors.
LOG2_E = math.log2(math.e)
# Pairs held at once. A processor wants them in its cache; an accelerator wants few, large kernels.
CPU_TILE, ACCELERATOR_TILE = 2**20, 2**24


class Samples(NamedTuple):
    """n voxels of each image: embeddings (B, n, E), probabilities (B, n, C), integer coordinates (B, n, axes)."""

    embeddings: Tensor
    probabilities: Tensor
    coordinates: Tensor

    @classmethod
    def at(cls, voxels: Tensor, embeddings: Tensor, probabilities: Tensor) -> Samples:
        """From flat indices, (B, n), their embeddings, and the whole map of probabilities."""
        shape = probabilities.shape[2:]
        coordinates = [voxels // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape)]
        return cls(embeddings, gather_voxels(probabilities.detach(), voxels), torch.stack(coordinates, -1))

    def split(self, count: int) -> tuple[Samples, Samples]:
        return Samples(*(part[:, :count] for part in self)), Samples(*(part[:, count:] for part in self))


def gather_voxels(maps: Tensor, voxels: Tensor) -> Tensor:
    """(B, n, channels) from `maps`, (B, channels, *spatial), at flat indices, (B, n)."""
    flat, index = maps.flatten(2), voxels[:, None].expand(-1, maps.shape[1], -1)
    return (_Gather.apply(flat, index) if maps.is_cpu else flat.gather(2, index)).mT


class _Gather(torch.autograd.Function):
    """`gather` with its gradient's zeros from numpy, which asks for huge pages and so gets them far sooner."""

    @staticmethod
    def forward(ctx: Any, maps: Tensor, index: Tensor) -> Tensor:
        ctx.index, ctx.shape = index, maps.shape
        return maps.gather(2, index)

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, None]:
        zeros = torch.from_numpy(np.zeros(ctx.shape, f"i{outer.itemsize}")).view(outer.dtype)
        return zeros.scatter_add_(2, ctx.index, outer), None


def con2r_loss(
    query: Samples, neighbors: Samples, shape: Sequence[int], receptive_size: Sequence[int] | int, alpha: float
) -> Tensor:
    """Equation II.24, averaged over queries and images, for voxels sampled from maps of the spatial `shape`."""
    sizes = [receptive_size] * len(shape) if isinstance(receptive_size, int) else receptive_size
    if len(sizes) != len(shape) or min(sizes) < 1:
        raise ValueError(f"receptive_size must be one positive size, or {len(shape)}, but is {receptive_size}")
    if not 0 <= alpha <= 1:
        raise ValueError(f"alpha must lie between 0 and 1, but is {alpha}")
    with torch.autocast(query.embeddings.device.type, enabled=False):
        first, second = (
            Samples(F.normalize(s.embeddings.float(), dim=-1), s.probabilities.float(), s.coordinates)
            for s in (query, neighbors)
        )
        return (_align(first, second, shape, sizes, alpha) + _align(second, first, shape, sizes, alpha)) / 2


def _align(query: Samples, fixed: Samples, shape: Sequence[int], sizes: Sequence[int], alpha: float) -> Tensor:
    """Equation II.23. Its gradient, (O - T) times the fixed embeddings, is found tile by tile along with its value."""
    images, count = query.embeddings.shape[:2]
    with torch.no_grad():
        value, gradient = query.embeddings.new_zeros(()), query.embeddings.new_empty(query.embeddings.shape)
        left, right = _divergence_factors(query.probabilities, fixed.probabilities)
        left, scaled = LOG2_E * left, LOG2_E * query.embeddings
        step = max((CPU_TILE if gradient.is_cpu else ACCELERATOR_TILE) // fixed.embeddings.shape[1], 1)
        tiles = gradient.new_empty(3, min(step, count), fixed.embeddings.shape[1])
        for image in range(images):
            embeddings = fixed.embeddings[image].contiguous()
            overlaps = [_overlaps(*axis) for axis in zip(fixed.coordinates[image].T, shape, sizes)]
            for start in range(0, count, step):
                rows = image, slice(start, start + step)
                near, target, similarity = tiles[:, : count - start]
                torch.index_select(overlaps[0], 0, query.coordinates[rows][:, 0], out=near)
                for axis in range(1, len(shape)):
                    near *= torch.index_select(overlaps[axis], 0, query.coordinates[rows][:, axis], out=target)
                near.clamp_(min=EPSILON)
                # Both exponents are bounded, so neither softmax needs a shift.
                torch.mm(left[rows], right[image], out=target).exp2_()
                target.mul_((1 - alpha) / target.sum(1, keepdim=True)).addcmul_(near, alpha / near.sum(1, keepdim=True))
                torch.mm(scaled[rows], embeddings.T, out=similarity)
                value -= torch.mul(target, similarity, out=near).sum() / LOG2_E  # A dot product is slower.
                total = similarity.exp2_().sum(1, keepdim=True)
                value += total.log().sum()
                gradient[rows] = target.addcmul_(similarity, 1 / total, value=-1) @ embeddings
    # The last factor is zero, and carries the gradient.
    return (value - (gradient * (query.embeddings - query.embeddings.detach())).sum()) / max(images * count, 1)


def _overlaps(positions: Tensor, length: int, size: int) -> Tensor:
    """Equation II.17 along one axis, (length, n): the share of a box at each place that each sample's box covers."""
    places = torch.arange(length, dtype=torch.float32, device=positions.device)
    return (places[:, None] - positions.float()).abs_().div_(-size).add_(1).clamp_(min=0)


def _divergence_factors(p: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
    """Two thin matrices whose product is equation II.19 for every pair."""
    log_p, log_q = p.clamp(min=EPSILON).log(), q.clamp(min=EPSILON).log()
    entropy_p, entropy_q = -(p * log_p).sum(-1, keepdim=True), -(q * log_q).sum(-1, keepdim=True)
    left = torch.cat([p, log_p, entropy_p, torch.ones_like(entropy_p)], -1)
    right = torch.cat([log_q, q, torch.ones_like(entropy_q), entropy_q], -1)
    return left / 2, right.mT.contiguous()


class Con2RLoss(Loss):
    """Makes voxels' embeddings as alike as the voxels are near each other and alike in predicted class.

    Args:
        num_samples: the voxels drawn from each image, with replacement, for each of the two sets.
        receptive_size: the box around a voxel whose overlap with another's is their nearness.
        alpha: the share of nearness in the targets; the rest is likeness of class.
    """

    def __init__(self, num_samples: int = 3375, receptive_size: Sequence[int] | int = 32, alpha: float = 0.2) -> None:
        super().__init__()
        if num_samples < 1:
            raise ValueError(f"num_samples must be at least 1, but is {num_samples}")
        self.num_samples, self.receptive_size, self.alpha = num_samples, receptive_size, alpha

    def forward(
        self, embeddings: Tensor, probabilities: Tensor, query: Tensor | None = None, neighbors: Tensor | None = None
    ) -> Tensor:
        """
        Args:
            embeddings: (B, E, *spatial), of any length.
            probabilities: (B, C, *spatial), in the same geometry. They get no gradient.
            query, neighbors: flat voxel indices, (B, n) each, in place of random ones.
        """
        images, shape = len(embeddings), embeddings.shape[2:]
        if (len(probabilities), probabilities.shape[2:]) != (images, shape):
            raise ValueError(
                f"embeddings are {tuple(embeddings.shape)} but probabilities are {tuple(probabilities.shape)}"
            )
        device = embeddings.device
        sets = [
            torch.randint(shape.numel(), (images, self.num_samples), device=device) if given is None else given
            for given in (query, neighbors)
        ]
        # One gather for both sets, since each gather's gradient is as large as the whole map.
        voxels = torch.cat([one.to(device, torch.long) for one in sets], 1)
        samples = Samples.at(voxels, gather_voxels(embeddings, voxels), probabilities)
        return con2r_loss(*samples.split(sets[0].shape[1]), shape, self.receptive_size, self.alpha)
