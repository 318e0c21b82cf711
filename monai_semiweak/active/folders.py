"""Suggesting and propagating, from and to files."""

from __future__ import annotations

from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from monai_semiweak.active.learning import learn, with_prediction
from monai_semiweak.active.propagation import propagate
from monai_semiweak.active.stack import annotated_slices
from monai_semiweak.data.dataset import Dataset
from monai_semiweak.data.formats import is_image, read_scan, write_labels
from monai_semiweak.data.layouts import find_layout, open_dataset, scans_in
from monai_semiweak.data.manifest import Entry, Manifest
from monai_semiweak.data.originals import keep_original
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.errors import InputError


def open_pool(path: Path, model: Model | None = None) -> Dataset:
    """A dataset, or plain scans as one with no annotation."""
    if not is_image(path) and find_layout(path):
        return open_dataset(path)
    scans = scans_in(path, count := len(model.plan.channels) if model else 1)
    if not model and (count := len(read_scan(next(iter(scans.values()))).voxels)) > 1:
        scans = scans_in(path, count)
    cases = {name: Entry(image=list(files)) for name, files in scans.items()}
    channels = [f"channel {n}" for n in range(count)]
    return Manifest(classes={"structure": 1}, channels=channels, cases=cases).to_dataset()


def propagate_dataset(
    dataset: Dataset, out: Path, model: Model | None = None, *, seg_nrrd: bool = False, **training: Any
) -> list[Path]:
    """A file for each case with some slices annotated, but not all. A bad case does not stop the rest.

    With `training`, options of `train` such as `minutes`, a model first learns from the slices of all cases.
    """
    # So no annotation is replaced, and no draft lands among a dataset's labels, where it would pass for one.
    if out.exists() and (not out.is_dir() or any(not path.name.startswith(".") for path in out.iterdir())):
        raise InputError(f"{out} is not an empty folder; choose a new one")
    files, problems = [], []
    learner = cache(partial(learn, dataset, **training))
    for case in tqdm((*dataset.cases, *dataset.validation), "Propagating", leave=False, unit="case", disable=None):
        try:
            scan, annotation = case.load()
            drawn = annotation.drawn
            done = np.concatenate([annotated_slices(drawn, axis) for axis in range(3)])
            if done.any() and not done.all():
                stem = out / case.name.replace("/", "_").replace("\\", "_")
                labels = propagate(scan, annotation, model)
                if training and (learned := learner()):
                    labels = with_prediction(labels, learned.segment(scan), annotation)
                path = write_labels(labels, scan, stem, dataset.classes, seg_nrrd=seg_nrrd)
                files.append(keep_original(path, scan.source, propagated=True))
        except InputError as error:
            problems.append(f"{case.name}: {error}")
    if problems:
        raise InputError("\n  ".join([f"{len(files)} case(s) were written, but {len(problems)} failed:", *problems]))
    if not files:
        raise InputError("no case has a few annotated slices to propagate; see docs/annotating.md")
    return files
