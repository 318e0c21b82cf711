"""One case that a model was not trained on, compared with whatever annotation it has."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from monai_semiweak.annotations import Annotation
from monai_semiweak.data.dataset import Case, Classes
from monai_semiweak.data.drawing import Overlay, View
from monai_semiweak.data.scan import Scan, slice_axis
from monai_semiweak.engine.evaluation.validation import annotated_confusion
from monai_semiweak.engine.inference.model import Model


@dataclass(frozen=True)
class Comparison:
    """One slice, as it was annotated and as it was predicted."""

    case: str
    annotation: Overlay
    prediction: Overlay

    @classmethod
    def draw(
        cls, case: str, scan: Scan, annotation: Annotation, predicted: np.ndarray, classes: Classes, where: np.ndarray
    ) -> Comparison:
        """The slice that holds most of `where`, or the middle one. Annotated slices are shown face on."""
        usual, drawn = slice_axis(scan.shape, scan.spacing), annotation.drawn
        # Slices and scribbles lie along the axis of which they touch the smallest share.
        shares = [View.of(scan, axis)(drawn).any((1, 2)).mean() for axis in range(3)]
        view = View.of(scan, min(range(3), key=lambda axis: (shares[axis], axis != usual)))
        counts = np.count_nonzero(view(where), (1, 2))
        index = int(counts.argmax()) if counts.any() else len(counts) // 2
        return cls(case, *(Overlay.draw(scan, one, classes, view, index) for one in (annotation.index, predicted)))


@dataclass(frozen=True, eq=False)
class HeldOut:
    """
    Attributes:
        counts: the confusion matrix of the annotated voxels.
        whole: whether those are all of the scan.
        worst: the slice with the most wrong voxels.
    """

    patient: str
    counts: np.ndarray
    whole: bool
    worst: Comparison

    @classmethod
    def score(cls, model: Model, case: Case) -> HeldOut:
        scan, annotation = case.load()
        predicted = model.segment(scan)
        counts = annotated_confusion(predicted, annotation)
        wrong = ~annotation.table[annotation.index, predicted]
        where = wrong if wrong.any() else annotation.drawn
        worst = Comparison.draw(case.name, scan, annotation, predicted, model.plan.classes, where)
        return cls(case.patient, counts, bool(counts.sum() == predicted.size), worst)
