"""A study's datasets, their splits, and a digest that tells when their contents change."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from monai_semiweak.atomic import write_text
from monai_semiweak.data.classes_by_slice import survey
from monai_semiweak.data.dataset import Case, Dataset
from monai_semiweak.data.layouts import open_dataset, parts_of
from monai_semiweak.data.splits import split_by_patient
from monai_semiweak.errors import InputError
from monai_semiweak.log import logger
from monai_semiweak.study.design import Study


@dataclass(frozen=True, eq=False)
class Data:
    """`name` is empty unless the study lists its datasets."""

    name: str
    dataset: Dataset
    digest: str
    splits: int

    def split(self, study: Study, number: int) -> tuple[Dataset, tuple[Case, ...]]:
        """The training and validation cases, and the test cases."""
        dataset, test = split_by_patient(self.dataset, validation=study.validation, test=study.test, seed=number)
        for part, cases in {"training": dataset.cases, "validation": dataset.validation, "test": test}.items():
            shown = np.any([contents.classes for contents in survey(cases)], axis=0)
            for label in (label for label in dataset.classes.foreground if cases and not shown[label]):
                logger.warning(
                    f"No {part} case of split {number} shows {dataset.classes.names[label]!r}: too few patients do."
                )
        return dataset, test


def open_sources(study: Study, data: Path | None, out: Path) -> list[Data]:
    if not (root := data or study.data):
        raise InputError("the study names no data; give its folder with --data")
    datasets = {name: open_dataset(_find(root, name)) for name in study.datasets} or {"": open_dataset(root)}
    splits = study.splits if isinstance(study.splits, dict) else dict.fromkeys(datasets, study.splits)
    return [Data(name, dataset, _digest(dataset, out), splits[name]) for name, dataset in datasets.items()]


def _find(root: Path, name: str) -> Path:
    """A vendor of RETOUCH, a cell of OpenOrganelle, or else a folder."""
    parts = parts_of(root)
    if not (found := parts.get(name.lower(), root / name)).exists():
        held = f", only {', '.join(parts)}" if parts else ""
        raise InputError(f"the study is on {name}, but {root} holds no vendor, cell or folder of that name{held}")
    return found


def _digest(dataset: Dataset, out: Path) -> str:
    """Of the voxels and labels, so that data may be moved or copied to each node. Unchanged files are read once."""
    cases = sorted((*dataset.cases, *dataset.validation), key=lambda case: case.name)
    held_out = [case.name for case in dataset.validation]
    digest = hashlib.sha256(repr((dataset.classes, [(case.name, case.patient) for case in cases], held_out)).encode())
    files = hashlib.sha256(digest.digest() + repr([case.signature for case in cases]).encode())
    known = out / "digests" / files.hexdigest()
    known.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(known.with_suffix(".lock")):
        if not (known.is_file() and all(case.signature for case in cases)):
            for case in cases:
                digest.update(_case_digest(case))
            write_text(known, digest.hexdigest())
        return known.read_text()


def _case_digest(case: Case) -> bytes:
    try:
        scan, annotation = case.load()
    except InputError as error:
        raise InputError(f"{case.name}: {error}") from error
    digest = hashlib.sha256(repr((scan.voxels.shape, annotation.presences)).encode())
    for array in (scan.voxels, scan.affine, annotation.index, annotation.table):
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()
