"""Exact, cheaper ways to compute what a few layers in a row would."""

import math
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from monai_semiweak.networks.cpu import winograd
from monai_semiweak.networks.cpu.row_map import RowMap, across
from monai_semiweak.networks.cpu.tuning import suits_winograd

PIECE_VOXELS = 2048


def group_norm_factors(norm: nn.GroupNorm, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The scale and shift, (B, channels) each, that `norm` would apply to `maps`, repeated to one size and joined."""
    rows = [one.movedim(1, -1).flatten(1, -2).float() for one in maps]
    moments = torch.cat([torch.stack([one.sum(1), one.square().sum(1)]) / one.shape[1] for one in rows], 2)
    groups = moments.unflatten(2, (norm.num_groups, -1))
    mean, square = groups.mean(3, keepdim=True).expand_as(groups).flatten(2)
    scale = ((square - mean**2).clamp(min=0) + norm.eps).rsqrt() * norm.weight
    return scale, norm.bias - mean * scale


def convolve_joined(norm: nn.GroupNorm, convolution: nn.Conv3d, skip: Tensor, coarse: Tensor) -> Tensor:
    """Group norm and a 3×3×3 convolution of `skip` joined with `coarse`, whose voxels are doubled along each axis.

    Three taps on a doubled axis see only two different voxels, so a transposed convolution does with 8 products of 27.
    """
    widths = [skip.shape[1], coarse.shape[1]]
    maps = [skip.float(), coarse.float()]
    scales, shifts = (part[..., None, None, None].split(widths, 1) for part in group_norm_factors(norm, maps))
    skip, coarse = map(torch.addcmul, shifts, maps, scales)
    if suits_winograd(skip, convolution.weight):
        return convolve_before_enlarging(convolution.weight, None, skip, coarse, "nearest")
    on_skip, on_coarse = convolution.weight.split(widths, 1)
    on_coarse = on_coarse.transpose(0, 1).flip(2, 3, 4)
    for axis in range(3):
        on_coarse = F.pad(on_coarse, [0, 0] * axis + [0, 1]) + F.pad(on_coarse, [0, 0] * axis + [1, 0])
    return F.conv3d(skip, on_skip, padding=1) + F.conv_transpose3d(coarse, on_coarse, stride=2, padding=1)


def convolve_before_enlarging(weight: Tensor, bias: Tensor | None, skip: Tensor, coarse: Tensor, mode: str) -> Tensor:
    """A padded convolution of `skip` joined with `coarse`, which is interpolated to its size. Float32 on the CPU.

    Each tap mixes the channels of the few coarse voxels. Its result is then enlarged and shifted, an axis at a time.
    """
    on_skip, on_coarse = weight.movedim(1, -1).split([skip.shape[1], coarse.shape[1]], -1)
    # The axes are enlarged last to first, and each takes the taps' leading axis with it.
    taps = on_coarse.permute(*range(skip.ndim - 2, -1, -1), -1).flatten(0, -2)
    small, large = coarse.shape[2:], skip.shape[2:]

    def enlarge(values: Tensor, count: int, axis: int) -> Tensor:
        outer = count * math.prod(small[1:axis])
        return _enlarging(outer, small[axis], large[axis], math.prod(large[axis + 1 :]), mode == "nearest")(values)

    planes, step = [], math.ceil(PIECE_VOXELS / math.prod(small[1:]))
    for piece in coarse.movedim(1, -1).flatten(0, 1).split(step):
        values = F.linear(piece, taps)
        for axis in range(len(small) - 1, 0, -1):
            values = enlarge(values, len(piece), axis)
        planes.append(values)
    enlarged = enlarge(torch.cat(planes), len(skip), 0).view(len(skip), *large, -1).movedim(-1, 1)
    return winograd.convolve(skip, on_skip.movedim(-1, 1), bias).add_(enlarged)


@lru_cache(128)
def _enlarging(outer: int, coarse: int, fine: int, inner: int, nearest: bool) -> RowMap:
    """From rows in the order (outer, coarse, inner, tap) to (outer, fine, inner)."""
    line = F.interpolate(torch.eye(coarse)[None], fine, mode="nearest" if nearest else "linear")[0].T
    padded, taps = np.pad(line, ((1, 1), (0, 0))), np.eye(3)[:, None]
    return RowMap(sum(across(outer, padded[shift : shift + fine], inner, tap) for shift, tap in enumerate(taps)))
