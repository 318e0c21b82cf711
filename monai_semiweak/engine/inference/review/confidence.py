"""How sure a network is of each structure."""

import numpy as np

# The background's probability, in 255ths, above which a voxel has no say.
PLAINLY_BACKGROUND = 250
SAMPLE, BLOCK = 2**17, 2**24


def expected_dice(probabilities: np.ndarray, background: bool) -> np.ndarray:
    """For each class, the Dice that its labels would have if the probabilities, (C, ...) in 255ths, were true.

    It is too high, as networks are too sure of themselves, but it puts scans in order.
    """
    flat = probabilities.reshape(len(probabilities), -1)
    blocks = [flat[:, start : start + BLOCK] for start in range(0, flat.shape[1], BLOCK)]
    limit = PLAINLY_BACKGROUND if background else 255
    step = sum(np.count_nonzero(block[0] <= limit) for block in blocks) // SAMPLE + 1
    sample = np.hstack([block[:, np.flatnonzero(block[0] <= limit)[::step]] for block in blocks])
    labels = sample.argmax(0)
    shared = np.bincount(labels, sample.max(0), len(flat))
    return 2 * shared / np.maximum(255 * np.bincount(labels, minlength=len(flat)) + sample.sum(1), 1)
