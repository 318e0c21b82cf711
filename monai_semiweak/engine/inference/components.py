"""Connected components. A stray one is much smaller than the largest of its class."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np
from scipy import ndimage

# A piece this large beside the largest may be the other of a pair, and is no stray.
PAIR = 0.5


def stray_pieces(labels: np.ndarray, classes: Collection[int]) -> np.ndarray:
    # With the axes as they lie in memory, labelling is several times quicker.
    order = np.argsort([-abs(stride) for stride in labels.strides])
    found = np.zeros_like(labels, bool)
    for _, box, pieces, stray in components(labels.transpose(order), classes):
        if stray.any():
            found.transpose(order)[box] |= stray[pieces]
    return found


def components(labels: np.ndarray, classes: Iterable[int]) -> Iterator[tuple[int, tuple, np.ndarray, np.ndarray]]:
    """Each class, the box around it, its numbered pieces there, and for each number whether that piece is a stray."""
    boxes = dict(enumerate(ndimage.find_objects(labels), 1))
    for label in classes:
        if box := boxes.get(label):
            mask = labels[box] == label
            pieces, count = ndimage.label(mask, np.ones((3,) * mask.ndim))
            sizes = np.bincount(pieces[mask]) if count > 1 else np.array([0, 1])
            yield label, box, pieces, (sizes > 0) & (sizes < PAIR * sizes.max())
