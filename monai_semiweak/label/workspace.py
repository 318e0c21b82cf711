"""The server's own folder, beside the scans: what was submitted, what of it counts, and the models."""

from __future__ import annotations

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from monai_semiweak import bundle
from monai_semiweak.atomic import atomic, write_text
from monai_semiweak.data.dataset import Classes, Dataset
from monai_semiweak.data.formats import read_labels, read_scan, split_ending, write_scan
from monai_semiweak.data.formats.grids import viewer_affine
from monai_semiweak.data.formats.segments import match_name
from monai_semiweak.data.manifest import Entry, Manifest
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine.inference.loading import load_plan
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.errors import InputError
from monai_semiweak.label.marks import MARKERS, SCRIBBLES, read_marked

VERSION = 1
_load_model = lru_cache(maxsize=1)(bundle.load_model)


@dataclass(frozen=True)
class Workspace:
    """`start` is the bundle to use until a model has been trained here."""

    root: Path
    start: Path | None = None
    device: str | None = None

    def open(self, names: Sequence[str] = ()) -> None:
        """Fix the classes on first use. They cannot change later: earlier slices were not searched for a new one."""
        wanted = _classes_named(names) if names else load_plan(self.start).classes if self.start else None
        if self._settings.is_file():
            if names and wanted and set(wanted.names) != set(self.classes.names):
                raise InputError(
                    f"{self.root} holds annotation for {', '.join(self.classes.names)}. "
                    "Leave out --classes to go on with it, or choose another folder with --out"
                )
            return
        if not wanted:
            raise InputError("name the structures, as in --classes liver,tumour, or give a bundle with --model")
        if self.root.exists() and any(self.root.iterdir()):
            raise InputError(f"{self.root} is not empty; choose a new folder with --out")
        write_text(self._settings, json.dumps({"version": VERSION} | vars(wanted), indent=2))

    @cached_property
    def classes(self) -> Classes:
        stored = json.loads(self._settings.read_text(encoding="utf-8"))
        if stored.get("version") != VERSION:
            raise InputError(f"{self._settings} has version {stored.get('version')}, but this release reads {VERSION}")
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
        """The latest model, if it knows these classes."""
        model = self.model()
        return model if model and model.plan.classes.names == self.classes.names else None

    def annotation_file(self, case: str) -> Path:
        """Where MONAI Label looks for a finished label."""
        return self.root / "labels" / "final" / f"{case}.nii.gz"

    def labels(self, case: str, scan: Scan) -> np.ndarray:
        """Class numbers from all of a case's submissions, with `len(classes)` where there is no annotation."""
        if not self.annotation_file(case).is_file():
            return np.full(scan.shape, len(self.classes), np.min_scalar_type(len(self.classes)))
        return read_labels(self.annotation_file(case), scan, self.classes, [self._unannotated])

    def submit(self, case: str, image: Path, label: Path, params: Mapping[str, Any]) -> None:
        """Keep the file as it came, and lay its marked slices over those of earlier submissions."""
        scan = read_scan([image])
        marked = read_marked(label, params, scan, self.classes)
        merged = np.where(marked < len(self.classes), marked, self.labels(case, scan))
        with atomic(_next_in(self.root / "submissions" / case) / f"label{split_ending(label)[1]}") as partial:
            shutil.copyfile(label, partial)
            write_text(partial.with_name("params.json"), json.dumps(params, indent=2))
        values = np.array([*self.classes.values, self._unannotated], np.int32)[merged]
        write_scan(Scan(values[None], viewer_affine(scan), image), self.annotation_file(case))

    def dataset(self, images: Mapping[str, Path]) -> Dataset:
        """Also saved as a manifest, so that every other command can be run on it."""
        if not images:
            raise InputError("there is no scan yet; put some into the folder, or upload one")
        masks = {case: self.annotation_file(case) for case in images if self.annotation_file(case).is_file()}
        count = len(read_scan([images[next(iter(masks or images))]]).voxels)
        model = self.model()
        manifest = Manifest(
            classes=dict(zip(self.classes.names, self.classes.values)),
            background=self.classes.background,
            channels=list(model.plan.channels) if model else [f"channel {n}" for n in range(count)],
            unannotated=[self._unannotated],
            slices="all",
            cases={case: Entry(image=[image], mask=masks.get(case)) for case, image in sorted(images.items())},
        )
        manifest.save(self.root / "manifest.yaml", "Written by semiweak serve, which will overwrite any edit.")
        return manifest.to_dataset()

    @property
    def _settings(self) -> Path:
        return self.root / "classes.json"

    @property
    def _unannotated(self) -> int:
        return min(0, *self.classes.values) - 1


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
