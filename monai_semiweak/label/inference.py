"""The app's two ways to fill a volume: from the model, and from annotated slices."""

from __future__ import annotations

import tempfile
import uuid
from pathlib import Path
from typing import Any

import numpy as np
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from monai_semiweak.active import propagate
from monai_semiweak.annotations import Annotation
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import write_labels
from monai_semiweak.data.formats.images import with_channels
from monai_semiweak.data.manifest.classes import class_number
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError
from monai_semiweak.label.datastore import client_of
from monai_semiweak.label.desk import Desk, Open
from monai_semiweak.label.marks import MARKERS, as_segments, read_marked, segments_for
from monai_semiweak.label.workspace import renumbering

Answer = tuple[str, dict[str, Any]]


class Segment(InferTask):
    """Its labels include the markers, so that Slicer clears the dabs of outlines that a prediction replaces."""

    def __init__(self, desk: Desk) -> None:
        labels = {name: value for value, name in enumerate(segments_for(desk.workspace.classes), 1)}
        description = (
            "The scan's annotated slices, and the latest model on the others. It replaces unsubmitted outlines."
        )
        super().__init__(InferType.SEGMENTATION, labels, 3, description)
        self.desk, self.workspace = desk, desk.workspace

    def is_valid(self) -> bool:
        return self.workspace.predictor() is not None or bool(self.desk.project.annotated)

    def __call__(self, request: dict[str, Any]) -> Answer:
        opened, model, classes = _opened(self.desk, request), self.workspace.predictor(), self.workspace.classes
        prediction = None
        if model and (numbers := renumbering(model.plan.classes, classes)) is not None:
            prediction = numbers[model.segment(with_channels(opened.scan, len(model.plan.channels)))]
        if opened.earlier and opened.earlier.drawn.any():
            segments = opened.earlier.shown(prediction)
        elif prediction is not None:
            segments = as_segments(prediction, classes)
        else:
            raise InputError("There is no model yet. Submit a few slices, and train.")
        return answer(segments, list(self.labels), opened.view, request)


class Propagate(InferTask):
    """Of Slicer's panels, only Scribbles sends the outlines along. It takes back one segment at a time."""

    def __init__(self, desk: Desk) -> None:
        # With labels of its own, Slicer would try to run it on each new sample.
        super().__init__(InferType.SCRIBBLES, [], 3, "Carries the slices that are marked as done through the volume.")
        self.desk, self.workspace = desk, desk.workspace

    def is_valid(self) -> bool:
        return True

    def __call__(self, request: dict[str, Any]) -> Answer:
        if not request.get("label"):
            raise InputError("Send the outlines to propagate as the label.")
        classes, selected = self.workspace.classes, request.get("selected_label_name")
        if selected in MARKERS:
            raise InputError(f"Under Label, choose a structure instead of '{selected}'.")
        number = class_number(selected, classes) if selected else None
        opened = _opened(self.desk, request)
        marked = read_marked(Path(request["label"]), request, opened.view, classes)
        model = self.workspace.model()
        scan = with_channels(opened.scan, len(model.plan.channels) if model else None)
        labels = propagate(scan, Annotation.from_labels(marked.labels, len(classes)), model)
        if number is not None:
            return answer((labels == number).view(np.uint8), [classes.names[number]], opened.view, request)
        return answer(as_segments(labels, classes), segments_for(classes)[: -len(MARKERS)], opened.view, request)


def _opened(desk: Desk, request: dict[str, Any]) -> Open:
    """An upload or a session is a path, and a scan of ours has its name under `case`."""
    if request.get("case"):
        return desk.open(client_of(request), request["case"])
    return desk.recognise(Path(request["image"]))


def answer(segments: np.ndarray, names: list[str], view: Scan, request: dict[str, Any]) -> Answer:
    """A file for MONAI Label to send and then delete."""
    ending = request.get("result_extension") or ".nii.gz"
    if ending not in (".nii.gz", ".nii", ".nrrd", ".mha"):
        raise InputError(f"A result cannot end in {ending}. Ask for .nrrd or .nii.gz.")
    stem = Path(tempfile.gettempdir(), uuid.uuid4().hex)
    numbered = Classes(("background", *names), tuple(range(len(names) + 1)))
    file = write_labels(segments, Scan(view.voxels, view.affine, stem.with_suffix(ending)), stem, numbered)
    return str(file), {"label_names": {name: value for value, name in enumerate(names, 1)}, "model_labelled": True}
