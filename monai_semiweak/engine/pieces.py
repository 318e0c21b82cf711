"""Removing stray pieces of a class, but only where the evidence says that it is one organ."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from monai_semiweak.annotations import Annotation

# A piece this large beside the largest may be the other of a pair, and is always kept.
PAIR = 0.5
MIN_ANNOTATED_CASES = 3


class Sighting(NamedTuple):
    """One class in one predicted case. The centre is a share of the field of view."""

    volume: int
    centre: np.ndarray
    paired: bool
    annotated: bool
    marks_elsewhere: bool


def sightings(labels: np.ndarray, annotation: Annotation, classes: Iterable[int]) -> dict[int, Sighting]:
    found = {}
    for label, box in _boxes(labels, classes):
        pieces, sizes = _pieces(labels[box] == label)
        largest = pieces == sizes.argmax()
        centre = (np.array(ndimage.center_of_mass(largest)) + [part.start for part in box]) / labels.shape
        marked = pieces[(annotation.index[box] == label) & (pieces > 0)]
        elsewhere = np.count_nonzero(marked != sizes.argmax()) > 0.02 * len(marked)
        paired = np.count_nonzero(sizes >= PAIR * sizes.max()) > 1
        found[label] = Sighting(int(sizes.max()), centre, bool(paired), len(marked) > 0, bool(elsewhere))
    return found


def is_organ(cases: Sequence[dict[int, Sighting]], label: int) -> bool:
    """Whether a class is in every scan, in about the same place and size. Lesions are not."""
    seen = [case[label] for case in cases if label in case]
    return (
        len(seen) >= max(0.95 * len(cases), MIN_ANNOTATED_CASES)
        and _spread(np.log([sighting.volume for sighting in seen])) < 1
        and _spread(np.array([sighting.centre for sighting in seen])) < 0.11
    )


def one_piece_classes(cases: Sequence[dict[int, Sighting]], classes: Iterable[int]) -> tuple[int, ...]:
    """The organs that the expert only ever marked in their largest piece.

    Lesions keep all their pieces, even if the few annotated slices happen to show single ones.
    """

    def is_one_piece(seen: list[Sighting]) -> bool:
        annotated = [sighting for sighting in seen if sighting.annotated]
        return (
            len(annotated) >= MIN_ANNOTATED_CASES
            and sum(sighting.marks_elsewhere for sighting in annotated) <= len(annotated) // 20
            and sum(sighting.paired for sighting in seen) <= len(seen) // 5
        )

    organs = (label for label in classes if is_organ(cases, label))
    return tuple(label for label in organs if is_one_piece([case[label] for case in cases if label in case]))


def stray_pieces(labels: np.ndarray, classes: Collection[int]) -> np.ndarray:
    """Where these classes have a piece much smaller than their largest."""
    stray = np.zeros(labels.shape, bool)
    for label, box in _boxes(labels, classes):
        pieces, sizes = _pieces(labels[box] == label)
        stray[box] |= ((sizes > 0) & (sizes < PAIR * sizes.max()))[pieces]
    return stray


def _boxes(labels: np.ndarray, classes: Iterable[int]) -> list[tuple[int, tuple[slice, ...]]]:
    boxes = dict(enumerate(ndimage.find_objects(labels), 1))
    return [(label, boxes[label]) for label in classes if boxes.get(label)]


def _pieces(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pieces, _ = ndimage.label(mask, np.ones((3,) * mask.ndim))
    return pieces, np.bincount(pieces[mask])


def _spread(values: np.ndarray) -> float:
    """The largest standard deviation of any column, from quartiles so that a few failed predictions do not count."""
    low, high = np.percentile(values, [25, 75], axis=0)
    return float(np.max(high - low) / 1.35)
