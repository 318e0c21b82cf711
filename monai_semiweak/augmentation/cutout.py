from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from monai_semiweak.errors import InputError


def random_blocks(like: Tensor, size: Sequence[int] | int, count: int, prob: float, rng: np.random.Generator) -> Tensor:
    """A mask, (B, 1, *spatial), of up to `count` blocks in each image, each there with probability `prob`."""
    shape = np.array(like.shape[2:])
    if np.size(size) not in (1, len(shape)) or np.min(size) < 1:
        raise InputError(f"a CutOut's size must be one positive number or {len(shape)} of them, not {size}")
    extent = np.minimum(size, shape)
    mask = torch.zeros(len(like), 1, *like.shape[2:], dtype=torch.bool, device=like.device)
    for one in mask[:, 0]:
        for _ in range(rng.binomial(count, prob)):
            start = rng.integers(shape - extent + 1)
            one[tuple(map(slice, start, start + extent))] = True
    return mask
