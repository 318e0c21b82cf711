"""Sparse linear maps between the rows of float32 tensors on the CPU."""

from __future__ import annotations

from functools import cached_property, reduce
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F


class RowMap:
    """Each output row is a weighted sum of input rows, so one pass can pad, gather, mix and reorder voxels.

    It runs as an embedding bag, which is twice as fast as torch's sparse products.
    """

    def __init__(self, matrix: sparse.sparray) -> None:
        self.matrix = sparse.csr_array(matrix, dtype=np.float32)
        self.factors = torch.from_numpy(self.matrix.data)
        self.indices, self.offsets = torch.from_numpy(self.matrix.indices), torch.from_numpy(self.matrix.indptr)

    def __call__(self, values: Tensor) -> Tensor:
        """`values` are cut into as many rows as the matrix has columns."""
        return _Mapped.apply(values.reshape(self.matrix.shape[1], -1), self)

    @cached_property
    def transposed(self) -> RowMap:
        return RowMap(self.matrix.T)


class _Mapped(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, row_map: RowMap) -> Tensor:
        ctx.row_map = row_map
        # Only plain, dense rows get the fast kernel.
        bags = row_map.indices, rows.detach().contiguous(), row_map.offsets
        return F.embedding_bag(*bags, mode="sum", per_sample_weights=row_map.factors, include_last_offset=True)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.row_map.transposed(gradient), None


def across(*axes: np.ndarray | sparse.sparray | int) -> sparse.csr_array:
    """The map on a flattened grid that applies each matrix along its axis. A number is an axis left as it is."""
    factors = (sparse.eye_array(axis) if isinstance(axis, int) else sparse.coo_array(axis) for axis in axes)
    return reduce(lambda left, right: sparse.kron(left, right, "coo"), factors).tocsr()
