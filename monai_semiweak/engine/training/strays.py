"""Which stray components of a pseudo-label are mistakes, judged by the annotation."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
from scipy import ndimage

from monai_semiweak.annotations import Annotation, Kind
from monai_semiweak.engine.inference.components import components
from monai_semiweak.engine.inference.sliding_window import SURE

# A model is sure of a piece if it is sure of this share of it, not counting its rim.
SURE_SHARE = 0.35


def marks_in_strays(labels: np.ndarray, annotation: Annotation, classes: Iterable[int]) -> dict[int, bool]:
    """For each class that is marked in the case, whether some of its marks lie in a stray piece."""
    found = {}
    for label, box, pieces, stray in components(labels, classes):
        if len(marked := pieces[(annotation.index[box] == label) & (pieces > 0)]):
            found[label] = bool(stray[marked].mean() > 0.02)
    return found


def one_piece_classes(cases: Sequence[dict[int, bool]], classes: Iterable[int]) -> tuple[int, ...]:
    """Those that the expert marked, and hardly ever in a stray piece."""
    seen = {label: [case[label] for case in cases if label in case] for label in classes}
    return tuple(label for label, strays in seen.items() if strays and 5 * sum(strays) <= len(strays))


def mistaken_strays(
    labels: np.ndarray, probabilities: np.ndarray, annotation: Annotation, classes: Collection[int]
) -> np.ndarray:
    """The stray pieces that the model is unsure of, or that the expert passed over on a slice that they marked.

    Any other could be a finding.
    """
    mistakes, index = np.zeros(labels.shape, bool), annotation.index
    background = index == 0
    for label, box, pieces, stray in components(labels, classes):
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
