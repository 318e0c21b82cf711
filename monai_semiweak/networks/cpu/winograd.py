"""Convolutions three voxels wide by Winograd's minimal filtering, F(4, 3) (Lavin and Gray, CVPR 2016).

Along one axis, a tile of four outputs takes six products instead of twelve: a quarter in 2D, and an eighth in 3D.
Weights and windows are spread to six points an axis, multiplied point by point, and gathered into tiles.
Tensors are channels-last here: (B, *spatial, C), and (outputs, *taps, inputs).
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from monai_semiweak.networks.cpu.row_map import RowMap, across

TILE, POINTS = 4, 6
# Pieces of the input and blocks of the weights are small enough to stay in the cache once they are spread.
ROWS_A_THREAD, BLOCK_VALUES = 12_000, 2**22


def _powers(count: int) -> np.ndarray:
    """Evaluates a polynomial of `count` coefficients at five points and infinity. ±1 and ±2 would lose more digits."""
    return np.vstack([np.vander([0, 2 / 3, -2 / 3, 3 / 2, -3 / 2], count, increasing=True), np.eye(count)[-1]])


MATRICES = {"weights": _powers(3), "tile": _powers(TILE), "window": np.linalg.inv(_powers(POINTS)).T.round(14)}
MATRICES |= {f"mirrored {name}": MATRICES[name][:, ::-1] for name in ("tile", "window")}


class _Axis(NamedTuple):
    """`size` voxels, read in `tiles` steps from `first` on. What lies outside is zero."""

    size: int
    tiles: int
    first: int


def convolve(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.conv2d` or `F.conv3d` with a padding of one, in float32 on the CPU."""
    output = _Convolution.apply(input.movedim(1, -1).contiguous(), weight.movedim(1, -1).contiguous())
    return output if bias is None else output.add_(bias.view(-1, *[1] * (input.ndim - 2)))


class _Convolution(torch.autograd.Function):
    """The output has its channels first, and is no view: an in-place ReLU on one would cost autograd two copies."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(input, weight)
        shape, step = (len(input), len(weight), *input.shape[1:-1]), _block_size(weight)
        output = torch.empty_permuted(shape, (0, *range(2, input.ndim), 1), dtype=input.dtype, device=input.device)
        blocks = [_spread(block, "weights").mT for block in weight.split(step)]
        for piece, windows in _windows(input, "window"):
            for block, part in zip(blocks, output.movedim(1, -1)[piece].split(step, -1)):
                part.copy_(_gather(windows @ block, "tile", part.shape))
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, of_output: Tensor) -> tuple[Tensor, Tensor]:
        """Both gradients are convolutions of the output's, mirrored, so they share its windows."""
        input, weight = ctx.saved_tensors
        of_input, step = torch.empty_like(input), _block_size(weight)
        blocks = [_spread(block, "weights") for block in weight.split(step)]
        of_blocks = [torch.empty_like(block) for block in blocks]
        for count, (piece, windows) in enumerate(_windows(of_output.movedim(1, -1), "mirrored window")):
            tiles = _spread(input[piece], "mirrored tile")
            of_tiles = torch.empty_like(tiles)
            for number, (block, of_block, part) in enumerate(zip(blocks, of_blocks, windows.split(step, -1))):
                of_tiles.baddbmm_(part, block, beta=min(number, 1))
                of_block.baddbmm_(part.mT, tiles, beta=min(count, 1))
            of_input[piece] = _gather(of_tiles, "mirrored tile", input[piece].shape)
        gathered = [_gather(of_block, "weights", part.shape) for of_block, part in zip(of_blocks, weight.split(step))]
        return of_input, torch.cat(gathered)


def _block_size(weight: Tensor) -> int:
    """Output channels, in multiples of 64."""
    return 64 * max(BLOCK_VALUES // (64 * POINTS ** (weight.ndim - 2) * weight.shape[-1]), 1)


def _windows(values: Tensor, matrix: str) -> Iterator[tuple[tuple[slice, ...], Tensor]]:
    """Pieces, each a few images or a part of one, and their tiles' windows, spread."""
    counts = [len(values), *(axis.tiles for axis in _axes(values.shape))]
    tiles = ROWS_A_THREAD * torch.get_num_threads() / POINTS ** (values.ndim - 2)
    cuts = (_even_slices(count, math.ceil(tiles / math.prod(counts[n + 1 :]))) for n, count in enumerate(counts))
    for images, *box in itertools.product(*cuts):
        piece = [slice(TILE * cut.start, TILE * cut.stop) for cut in box]
        seen = values[images, *(slice(max(part.start - 1, 0), part.stop + 1) for part in piece)]
        axes = (_Axis(size, cut.stop - cut.start, 0 if cut.start else -1) for size, cut in zip(seen.shape[1:], box))
        yield (images, *piece), _spread(seen, matrix, tuple(axes))


def _even_slices(count: int, size: int) -> list[slice]:
    """Nearly equal, and each at least `size` long if `count` is."""
    parts = max(count // size, 1)
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def _axes(shape: Sequence[int]) -> tuple[_Axis, ...]:
    return tuple(_Axis(size, math.ceil(size / TILE), 0) for size in shape[1:-1])


def _spread(values: Tensor, matrix: str, axes: tuple[_Axis, ...] | None = None) -> Tensor:
    """To (points, tiles, C)."""
    shape = values.shape
    for row_map in _maps(matrix, shape[0], axes or _axes(shape)):
        values = row_map(values)
    return values.view(POINTS ** (len(shape) - 2), -1, shape[-1])


def _gather(values: Tensor, matrix: str, shape: torch.Size) -> Tensor:
    """The transpose of `_spread`."""
    for row_map in reversed(_maps(matrix, shape[0], _axes(shape))):
        values = row_map.transposed(values)
    return values.view(shape)


def _maps(matrix: str, count: int, axes: tuple[_Axis, ...]) -> list[RowMap]:
    # A spare, empty tile keeps the points from lying a power of two apart, where they evict each other from the cache.
    spare = int(matrix != "weights")
    if len(axes) == 2:
        return [_map(matrix, 1, count, axes, 1, spare)]
    # All three axes in one pass would take three times the sums.
    depth, rows, columns = axes
    planes = _map(matrix, 1, count, (depth,), rows.size * columns.size, 0)
    return [planes, _map(matrix, POINTS, count * depth.tiles, (rows, columns), 1, spare)]


@lru_cache(256)
def _map(matrix: str, points: int, outer: int, axes: tuple[_Axis, ...], inner: int, spare: int) -> RowMap:
    """From rows in the order (points, outer, *axes, inner) to (points, *new points, outer, *tiles, inner)."""
    whole = across(points * outer, *(_line(MATRICES[matrix], axis) for axis in axes), inner)
    count, sizes = whole.shape[0], [size for axis in axes for size in (axis.tiles, POINTS)]
    order = np.arange(count).reshape(points, outer, *sizes, inner)
    order = np.moveaxis(order, range(3, len(sizes) + 2, 2), range(1, len(axes) + 1))
    order = order.reshape(points * POINTS ** len(axes), -1)
    whole.resize(count + 1, whole.shape[1])
    return RowMap(whole[np.pad(order, ((0, 0), (0, spare)), constant_values=count).ravel()])


def _line(matrix: np.ndarray, axis: _Axis) -> np.ndarray:
    """(tiles × points, voxels)."""
    line = np.zeros((axis.tiles, POINTS, TILE * axis.tiles + 2), np.float32)
    for tile in range(axis.tiles):
        line[tile, :, TILE * tile :][:, : matrix.shape[1]] = matrix
    return line[..., -axis.first :][..., : axis.size].reshape(-1, axis.size)
