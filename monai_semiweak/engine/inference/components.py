"""Stray pieces: a class's connected components that are much smaller than its largest."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
from scipy import ndimage

from monai_semiweak.annotations import Annotation, Kind

# A piece this large beside the largest may be the other of a pair, and is no stray.
PAIR = 0.5
# A model is sure of a piece if this share of it, not counting its rim, has at least this probability in 255ths.
SURE_SHARE, SURE = 0.35, 250


def marks_in_strays(labels: np.ndarray, annotation: Annotation, classes: Iterable[int]) -> dict[int, bool]:
    """For each class that is marked in the case, whether some of its marks lie in a stray piece."""
    found = {}
    for label, box, pieces, stray in _pieces(labels, classes):
        if len(marked := pieces[(annotation.index[box] == label) & (pieces > 0)]):
            found[label] = bool(stray[marked].mean() > 0.02)
    return found


def one_piece_classes(cases: Sequence[dict[int, bool]], classes: Iterable[int]) -> tuple[int, ...]:
    """Those that the expert marked, and hardly ever in a stray piece."""
    seen = {label: [case[label] for case in cases if label in case] for label in classes}
    return tuple(label for label, strays in seen.items() if strays and 5 * sum(strays) <= len(strays))


def stray_pieces(labels: np.ndarray, classes: Collection[int]) -> np.ndarray:
    found = np.zeros(labels.shape, bool)
    for _, box, pieces, stray in _pieces(labels, classes):
        found[box] |= stray[pieces]
    return found


def mistaken_strays(
    labels: np.ndarray, probabilities: np.ndarray, annotation: Annotation, classes: Collection[int]
) -> np.ndarray:
    """The stray pieces that the model is unsure of, or that the expert passed over on a slice that they marked.

    Any other could be a finding.
    """
    mistakes, index = np.zeros(labels.shape, bool), annotation.index
    background = index == 0
    for label, box, pieces, stray in _pieces(labels, classes):
        if not stray.any():
            continue
        asked_for = index == label
        # Marks of another structure do not show that anyone looked for this one.
        marks = background | asked_for
        seen_slices = marks.any((1, 2))
        # Slices that were annotated along another axis cut through all of these, and say nothing about them.
        seen_slices &= 2 * seen_slices.sum() <= np.count_nonzero(marks.any((0, 2)))
        for presence in annotation.presences:
            if (presence.label, presence.kind) == (label, Kind.BOX):
                asked_for[presence.region.key] = True
        inside = stray[pieces]
        marked, sure, core, passed_over = (
            np.bincount(pieces[inside & where], minlength=len(stray))
            for where in (
                asked_for[box],
                probabilities[label][box] >= SURE,
                ndimage.binary_erosion(inside, ndimage.generate_binary_structure(2, 1)[None]),
                seen_slices[box[0], None, None],
            )
        )
        mistakes[box] |= (stray & (marked == 0) & ((sure <= SURE_SHARE * core) | (passed_over > 0)))[pieces]
    return mistakes


def _pieces(labels: np.ndarray, classes: Iterable[int]) -> Iterator[tuple[int, tuple, np.ndarray, np.ndarray]]:
    """Each class, the box around it, its numbered pieces there, and for each number whether that piece is a stray."""
    boxes = dict(enumerate(ndimage.find_objects(labels), 1))
    for label in classes:
        if box := boxes.get(label):
            mask = labels[box] == label
            pieces, _ = ndimage.label(mask, np.ones((3,) * mask.ndim))
            sizes = np.bincount(pieces[mask])
            yield label, box, pieces, (sizes > 0) & (sizes < PAIR * sizes.max())
