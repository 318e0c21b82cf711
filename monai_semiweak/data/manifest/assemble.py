"""From a manifest to a dataset, without reading a voxel."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NoReturn

from monai_semiweak.data.dataset import Case, Dataset
from monai_semiweak.data.formats.folders import pictures_of
from monai_semiweak.data.manifest.classes import class_number, numbered
from monai_semiweak.data.manifest.entry import Entry
from monai_semiweak.data.manifest.loader import Loader
from monai_semiweak.data.manifest.predictions import Predictions, made_before
from monai_semiweak.data.manifest.schema import Schema
from monai_semiweak.data.manifest.tables import merge_tables
from monai_semiweak.errors import InputError

# Joining two people by mistake only makes a split coarser; parting one person's scans leaks.
_PATIENT = re.compile(
    r"sub-[a-z0-9]+(?=_|$)|brats-[a-z]+-\d+(?=-\d+$)|.*?(?<![a-z])(?:patient|pat|subject|subj|sub)[-_ ]?\d+"
    r"|.+?(?=[-_ .]+(?:slice|frame|z)[-_ ]?\d+)|.*?\d(?=(?:slice|frame)[-_ ]?\d+)",
    re.IGNORECASE,
)
_VISITS = r"[-_ .]+(e[ds]|(end[-_ ]?)?(dia|sy)stole|pre|post|baseline|follow[-_ ]?up|visit[-_ ]?\d+|left|right)"
# After a number, more words may follow. A later number, as in left_001, is what tells the people apart.
_VISIT = re.compile(rf"(?<=\d){_VISITS}([-_ .]\D*)?$|(?<=.){_VISITS}$", re.IGNORECASE)


def assemble(manifest: Schema, problems: Mapping[str, str] | None = None, nearby: Iterable[Path] = ()) -> Dataset:
    """Each of `problems`, by case or file, becomes a case that fails to load, so one check reports them all.

    `nearby` are folders of predictions that the manifest may not name, and that its masks may have come from.
    """
    loader = loader_of(manifest)
    for name in manifest.priority:
        class_number(name, loader.classes)
    entries, sketches, table_problems = merge_tables(manifest, loader.classes)
    problems = {**table_problems, **(problems or {})}
    beside = {file.parent for entry in entries.values() for file in entry.label_files()}
    predictions = Predictions([*manifest.predictions, *nearby, *sorted(beside)])
    cases = {}
    for name, entry in entries.items():
        originals = predictions.of(name, entry) if entry.label_files() else []
        # Predicting again must not make the data look changed.
        earlier = [one.file.name for file in entry.label_files() for one in made_before(file, originals)]
        signature = _signature(entry, (loader, sketches[name], earlier))
        load = partial(loader, entry, sketches[name], originals)
        cases[name] = Case(name, load, entry.patient or patient_of(name), signature)
    cases |= {name: Case(name, partial(_fail, problem), name) for name, problem in problems.items()}
    validation = tuple(cases.pop(name) for name in dict.fromkeys(manifest.validation))
    return Dataset(loader.classes, loader.channels, tuple(cases.values()), validation)


def loader_of(manifest: Schema) -> Loader:
    names = numbered(manifest.classes, manifest.background), tuple(manifest.channels), tuple(manifest.priority)
    return Loader(*names, manifest.scribble_background, manifest.slices, manifest.version)


def patient_of(name: str) -> str:
    """As `patient_named`, and P01_ED and P01_ES also belong to P01."""
    return patient_named(name) if _PATIENT.match(name) else _VISIT.sub("", name)


def patient_named(name: str) -> str:
    """patient001_frame12 belongs to patient001, sub-01_ses-02 to sub-01, and a_slice03 to a. Others are their own."""
    match = _PATIENT.match(name)
    return match[0] if match else name


def frame_name(cine: str, number: int) -> str:
    return f"{cine}_frame{number:02}"


def cine_of(frame: str) -> str:
    return re.sub(r"_frame\d+$", "", frame)


def _fail(problem: str) -> NoReturn:
    raise InputError(problem)


def _signature(entry: Entry, settings: object) -> str | None:
    try:
        states = [(part.name, (s := part.stat()).st_size, s.st_mtime_ns) for f in entry.files() for part in _parts(f)]
    except OSError:
        return None
    return hashlib.sha256(repr((settings, entry, states)).encode()).hexdigest()


def _parts(path: Path) -> Iterator[Path]:
    """The files that hold an image: its slices, or a header and its detached voxels."""
    yield from pictures_of(path) if "*" in path.name else [path]
    if path.is_dir():
        yield from sorted(path.rglob("*"))
    elif path.suffix.lower() in (".mhd", ".nhdr"):
        yield from filter(Path.exists, map(path.with_suffix, (".raw", ".zraw", ".raw.gz")))
