"""A scan's earlier annotation: how Slicer is shown it, and what of it a new submission replaces."""

from __future__ import annotations

from collections.abc import Collection
from itertools import product

import numpy as np

from monai_semiweak.active.stack import annotated_slices
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.scan import Scan, slice_axis
from monai_semiweak.errors import InputError
from monai_semiweak.label.marks import HOW_TO_MARK, Marked, Slice, as_segments, on_slices, plane

DAB, MARGIN = 3, 24  # in voxels: the width of a dab, and how far from the edge it may lie


class Earlier:
    """`labels` are class numbers, and `len(classes)` where nothing was drawn.

    Attributes:
        whole: every slice is annotated.
        slices: those that were done one by one. Only a new dab on such a slice replaces it.
    """

    def __init__(self, scan: Scan, labels: np.ndarray, classes: Classes, dabbed: Collection[Slice] = ()) -> None:
        self.labels = np.asfortranarray(labels)  # as files are read; mixing two orders is ten times slower
        self.classes, self.drawn = classes, self.labels < len(classes)
        self.axis = slice_axis(scan.shape, scan.spacing)
        self.whole = 1 not in scan.shape and bool(annotated_slices(self.drawn, self.axis).all())
        self.slices = set(dabbed) if self.whole else _finished_slices(self.drawn, self.axis)

    @property
    def done(self) -> np.ndarray:
        return np.ones_like(self.drawn) if self.whole else on_slices(self.drawn.shape, self.slices)

    def shown(self, prediction: np.ndarray | None = None) -> np.ndarray:
        """Slicer's segments: the annotation with its dabs, and the prediction wherever nobody has looked."""
        labels = self.labels if prediction is None else np.where(self.done | self.drawn, self.labels, prediction)
        shown, structures = as_segments(labels, self.classes), len(self.classes.foreground)
        for where in sorted(self.slices):
            _dab(shown, where, structures + 1, structures)
        if self.whole:
            _dab(shown, (self.axis, 0), structures + 2, structures)
        return shown

    def news(self, marked: Marked) -> tuple[np.ndarray, set[Slice]]:
        """The submission's labels on the slices that it adds or corrects, and the earlier slices that overrule it."""
        shape, nothing, labels = self.labels.shape, len(self.classes), marked.labels.copy(order="F")
        if self.classes.background:
            # A gap in a finished slice was shown as empty. Sending that back does not make it background.
            gaps = self.done & ~self.drawn & ~on_slices(shape, marked.slices - self.slices)
            labels[gaps & (labels == 0)] = nothing
        differs, counted, overruling = (labels < nothing) & (labels != self.labels), marked.slices, set()
        if marked.whole:
            undabbed = self.slices - marked.slices
            guarded = on_slices(shape, undabbed) & ~on_slices(shape, marked.slices)
            overruling = {one for one in undabbed if (differs[plane(shape, one)] & guarded[plane(shape, one)]).any()}
            labels[guarded], differs[guarded] = nothing, False
            counted = {(self.axis, index) for index in range(shape[self.axis])}
        changed = [one for one in counted if differs[plane(shape, one)].any()]
        # The dabs of earlier slices come back too, so the lack of a new one would otherwise pass unnoticed.
        if not changed and marked.left_out:
            raise InputError(f"Only earlier slices have a dab, and none of them has changed. {HOW_TO_MARK}")
        labels[~on_slices(shape, changed)] = nothing
        return labels, overruling


def _dab(shown: np.ndarray, where: Slice, marker: int, structures: int) -> None:
    """At the middle of an edge, as experts use the corners: clear of other dabs, and if possible of any structure."""
    axis, index = where
    slices = np.moveaxis(shown, axis, 0)
    target, near = slices[index], slices[max(index - 1, 0) : index + 2]
    size = DAB if min(target.shape) > 4 * DAB else 2
    rows, columns = (range(0, max(n - size, 0) + 1, size + 1) for n in (len(target), min(target.shape[1], MARGIN)))
    free = None
    for column, row in product(columns, sorted(rows, key=lambda row: abs(2 * row + size - len(target)))):
        if near[:, max(row - 1, 0) : row + size + 1, max(column - 1, 0) : column + size + 1].max() <= structures:
            spot = target[row : row + size, column : column + size]
            free = spot if free is None or not spot.any() else free
            if not spot.any():
                break
    if free is not None:
        free[:] = marker


def _finished_slices(drawn: np.ndarray, usual: int) -> set[Slice]:
    """Many slices along one axis also fill those across them, so the fullest axis explains what it can first."""
    if 1 in drawn.shape or not drawn.any():
        return {(usual, 0)} if annotated_slices(drawn, usual).all() else set()
    found, left = set(), drawn.copy(order="K")
    others = [tuple({0, 1, 2} - {axis}) for axis in range(3)]
    for axis in sorted(range(3), key=lambda axis: (-drawn.mean(others[axis]).max(), axis != usual)):
        for index in np.flatnonzero(annotated_slices(drawn, axis) & left.any(others[axis])).tolist():
            found.add((axis, index))
            left[plane(drawn.shape, (axis, index))] = False
    return found
