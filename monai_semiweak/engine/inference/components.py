"""Connected components. A stray one is much smaller than the largest of its class."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform
from scipy import ndimage

# A piece this large beside the largest may be the other of a pair, and is no stray.
PAIR = 0.5


class RemoveStraysd(MapTransform):
    """In label maps, (1, *spatial), the stray components of `classes` become background."""

    def __init__(self, keys: KeysCollection, classes: Collection[int]) -> None:
        super().__init__(keys)
        self.classes = classes

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            result[key] = result[key] * torch.from_numpy(~stray_pieces(result[key][0].numpy(), self.classes))
        return result


def stray_pieces(labels: np.ndarray, classes: Collection[int]) -> np.ndarray:
    found = np.zeros(labels.shape, bool)
    for _, box, pieces, stray in components(labels, classes):
        found[box] |= stray[pieces]
    return found


def components(labels: np.ndarray, classes: Iterable[int]) -> Iterator[tuple[int, tuple, np.ndarray, np.ndarray]]:
    """Each class, the box around it, its numbered pieces there, and for each number whether that piece is a stray."""
    boxes = dict(enumerate(ndimage.find_objects(labels), 1))
    for label in classes:
        if box := boxes.get(label):
            mask = labels[box] == label
            pieces, _ = ndimage.label(mask, np.ones((3,) * mask.ndim))
            sizes = np.bincount(pieces[mask])
            yield label, box, pieces, (sizes > 0) & (sizes < PAIR * sizes.max())
