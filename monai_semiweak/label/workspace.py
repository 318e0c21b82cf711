"""The server's own folder, beside the scans: what was submitted, what of it counts, and the models."""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from monai_semiweak import bundle
from monai_semiweak.atomic import atomic, write_text
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import split_ending
from monai_semiweak.data.formats.segments import match_name
from monai_semiweak.data.manifest.overrides import read_overrides, write_overrides
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine.inference.loading import load_plan
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.errors import InputError
from monai_semiweak.label.marks import MARKERS, SCRIBBLES, Slice

VERSION = 1
NOT_IN_FILE_NAMES = re.compile(r'^\.|[\\/:*?"<>|\x00-\x1f]')
_load_model = lru_cache(maxsize=1)(bundle.load_model)


@dataclass(frozen=True)
class Workspace:
    """`start` is the bundle to use until a model has been trained here. A case's files are named by its `key`."""

    root: Path
    start: Path | None = None
    device: str | None = None

    @property
    def exists(self) -> bool:
        return self._settings.is_file()

    def open(self, names: Sequence[str] = (), annotated: Classes | None = None) -> None:
        """Fix the classes on first use. They cannot change later: earlier slices were not searched for a new one.

        `annotated` are those of the annotation that the scans came with.
        """
        named = _classes_named(names) if names else None
        if self.exists:
            if named and not same_structures(named, self.classes):
                raise InputError(
                    f"{self.root} holds annotation for {', '.join(self.classes.names)}. "
                    "Leave out --classes to go on with it, or choose another folder with --out"
                )
            return
        if named and annotated and not same_structures(named, annotated):
            raise InputError(
                f"this dataset's classes are {', '.join(annotated.names)}. Leave out --classes, or first change "
                "the dataset's own with semiweak draft FOLDER --update --classes"
            )
        if not (wanted := annotated or named or (load_plan(self.start).classes if self.start else None)):
            raise InputError("name the structures, as in --classes liver,tumour, or give a bundle with --model")
        _classes_named(wanted.names)
        if self.root.exists() and any(self.root.iterdir()):
            raise InputError(f"{self.root} is not empty; choose a new folder with --out")
        write_record(self._settings, vars(wanted))

    @cached_property
    def classes(self) -> Classes:
        stored = read_record(self._settings)
        return Classes(tuple(stored["names"]), tuple(stored["values"]), stored["background"])

    @property
    def trained(self) -> list[Path]:
        """The finished models, oldest first."""
        return _numbered(self.root / "models")

    @property
    def next_model(self) -> Path:
        return _next_in(self.root / "models")

    @property
    def latest(self) -> Path | None:
        """The bundle to train on from. It may be for other classes."""
        return next(reversed(self.trained), self.start)

    def model(self) -> Model | None:
        return _load_model(latest, self.device) if (latest := self.latest) else None

    def predictor(self) -> Model | None:
        """The latest model, if it knows these classes, in whatever order."""
        model = self.model()
        return model if model and renumbering(model.plan.classes, self.classes) is not None else None

    def annotation_file(self, key: str) -> Path:
        """What counts of a case's submissions."""
        return self.root / "labels" / "final" / f"{key}.nii.gz"

    def dabbed(self, key: str) -> set[Slice]:
        """The slices that were marked as done one by one. A finished volume no longer shows them."""
        if not (self.annotation_file(key).is_file() and self._dabs(key).is_file()):
            return set()
        return {(axis, index) for axis, index in read_record(self._dabs(key))["slices"]}

    def keep(self, key: str, label: Path, params: Mapping[str, Any]) -> None:
        """A submission, exactly as it came."""
        with atomic(_next_in(self.root / "submissions" / key) / f"label{split_ending(label)[1]}") as partial:
            shutil.copyfile(label, partial)
            write_text(partial.with_name("params.json"), json.dumps(params, indent=2))

    def annotate(self, key: str, scan: Scan, labels: np.ndarray, dabbed: Collection[Slice]) -> None:
        """Lay class numbers, with `len(classes)` where they say nothing, over those of earlier submissions."""
        if (file := self.annotation_file(key)).is_file():
            labels = np.where(labels < len(self.classes), labels, read_overrides(file, scan, self.classes))
        write_record(self._dabs(key), {"slices": sorted(dabbed)})
        write_overrides(labels, scan, self.classes, file)

    def _dabs(self, key: str) -> Path:
        return self.annotation_file(key).with_name(f"{key}.json")

    @property
    def _settings(self) -> Path:
        return self.root / "classes.json"


def renumbering(old: Classes, new: Classes) -> np.ndarray | None:
    """For each class number of `old`, and for unannotated, that of `new`. None if they are other classes."""
    if old.background != new.background or not same_structures(old, new):
        return None
    numbers = [*[0] * old.background, *(match_name(old.names[n], new) for n in old.foreground), len(new)]
    return np.array(numbers, np.min_scalar_type(len(new)))


def same_structures(one: Classes, other: Classes) -> bool:
    return {match_name(one.names[n], other) for n in one.foreground} == set(other.foreground)


def read_record(path: Path) -> dict[str, Any]:
    try:
        stored = json.loads(path.read_bytes())
        version = stored["version"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. Put back a copy of it, as the server wrote it") from error
    if version != VERSION:
        raise InputError(f"{path} has version {version}, but this release reads {VERSION}")
    return stored


def write_record(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps({"version": VERSION, **content}))


def _classes_named(names: Sequence[str]) -> Classes:
    taken = ["background", *MARKERS, *SCRIBBLES]
    structures = [name for name in names if name.casefold() != "background"]
    for name in structures:
        if match_name(name, Classes(tuple(taken), ())) is not None:
            raise InputError(f"the class name {name!r} is given twice, or is one of the server's own segments")
        taken.append(name)
    if not structures:
        raise InputError("name at least one structure besides the background")
    return Classes(("background", *structures), tuple(range(len(structures) + 1)))


def _numbered(folder: Path) -> list[Path]:
    return sorted((path for path in folder.glob("*") if path.name.isdecimal()), key=lambda path: int(path.name))


def _next_in(folder: Path) -> Path:
    return folder / f"{max((int(path.name) for path in _numbered(folder)), default=0) + 1:03}"
