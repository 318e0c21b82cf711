"""Carries sparse marks to the edges of an image: a Potts model whose bonds weaken where intensities differ."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from monai_semiweak.losses.candidate import masked_mean

# Neighbours lie within this many voxels, and stop counting as alike at about this difference of normalised intensity.
REACH, CONTRAST = 5, 0.4
OFFSETS_A_STEP = 2


def edge_loss(probabilities: Tensor, image: Tensor, mask: Tensor, rng: np.random.Generator) -> Tensor:
    """How likely it is that two voxels near each other, which look alike, get different classes.

    Only pairs within `mask`, (B, 1, *spatial), count. A few random offsets a step stand for the whole neighbourhood.
    """
    shape, losses = image.shape[2:], []
    reach = np.minimum(REACH, np.array(shape) - 1)
    for offset in rng.integers(-reach, reach + 1, (OFFSETS_A_STEP, len(shape))):
        here, there = _overlap(offset, shape), _overlap(-offset, shape)
        likeness = ((image[here] - image[there]).square().mean(1, keepdim=True) / (-2 * CONTRAST**2)).exp()
        disagreement = 1 - (probabilities[here] * probabilities[there]).sum(1, keepdim=True)
        losses.append(masked_mean(likeness * disagreement, mask[here] & mask[there]))
    return sum(losses[1:], losses[0]) / len(losses)


def _overlap(offset: np.ndarray, shape: Sequence[int]) -> tuple:
    """What selects the voxels that lie this far from another."""
    return ..., *(slice(max(step, 0), size + min(step, 0)) for step, size in zip(offset, shape))
