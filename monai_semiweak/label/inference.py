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
from monai_semiweak.data.formats import read_scan, write_labels
from monai_semiweak.data.formats.grids import viewer_affine
from monai_semiweak.data.manifest.classes import class_number
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError
from monai_semiweak.label.marks import MARKERS, read_marked, segments_for
from monai_semiweak.label.workspace import Workspace

Answer = tuple[str, dict[str, Any]]


class Segment(InferTask):
    """Its labels include the markers, so that Slicer clears them when a prediction replaces the expert's outlines."""

    def __init__(self, workspace: Workspace) -> None:
        labels = {name: value for value, name in enumerate(segments_for(workspace.classes), 1)}
        super().__init__(InferType.SEGMENTATION, labels, 3, "The latest model. It replaces unsubmitted outlines.")
        self.workspace = workspace

    def is_valid(self) -> bool:
        return self.workspace.predictor() is not None

    def __call__(self, request: dict[str, Any]) -> Answer:
        if not (model := self.workspace.predictor()):
            raise InputError("There is no model yet. Submit a few slices, and train.")
        scan = read_scan([Path(request["image"])])
        file = _result(model.segment(scan), scan, self.workspace.classes, request)
        return file, {"label_names": self.labels, "model_labelled": True}


class Propagate(InferTask):
    """Of Slicer's panels, only Scribbles sends the outlines along. It takes back one segment at a time."""

    def __init__(self, workspace: Workspace) -> None:
        # With labels of its own, Slicer would try to run it on each new sample.
        super().__init__(InferType.SCRIBBLES, [], 3, "Carries the slices that are marked as done through the volume.")
        self.workspace = workspace

    def is_valid(self) -> bool:
        return True

    def __call__(self, request: dict[str, Any]) -> Answer:
        if not request.get("label"):
            raise InputError("Send the outlines to propagate as the label.")
        classes, selected = self.workspace.classes, request.get("selected_label_name")
        if selected in MARKERS:
            raise InputError(f"Under Label, choose a structure instead of '{selected}'.")
        number = class_number(selected, classes) if selected else None
        scan = read_scan([Path(request["image"])])
        annotation = Annotation.from_labels(read_marked(Path(request["label"]), request, scan, classes), len(classes))
        labels = propagate(scan, annotation, self.workspace.model())
        if number is not None:
            labels, classes = (labels == number).view(np.uint8), Classes(("background", classes.names[number]), (0, 1))
        names = {classes.names[n]: value for value, n in enumerate(classes.foreground, 1)}
        return _result(labels, scan, classes, request), {"label_names": names, "model_labelled": True}


def _result(labels: np.ndarray, scan: Scan, classes: Classes, request: dict[str, Any]) -> str:
    """A file for MONAI Label to send and then delete. Clients number the structures from 1, whatever their values."""
    ending = request.get("result_extension") or ".nii.gz"
    if ending not in (".nii.gz", ".nii", ".nrrd", ".mha"):
        raise InputError(f"A result cannot end in {ending}. Ask for .nrrd or .nii.gz.")
    first = int(not classes.background)
    numbered = Classes(classes.names, tuple(range(first, first + len(classes))), classes.background)
    stem = Path(tempfile.gettempdir(), uuid.uuid4().hex)
    like = Scan(scan.voxels, viewer_affine(scan), stem.with_suffix(ending))
    return str(write_labels(labels, like, stem, numbered))
