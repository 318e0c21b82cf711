"""From a manifest to a dataset, without reading a voxel."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NoReturn

from monai_semiweak.data.dataset import Case, Dataset
from monai_semiweak.data.manifest.classes import class_number, numbered
from monai_semiweak.data.manifest.entry import Entry
from monai_semiweak.data.manifest.loader import Loader
from monai_semiweak.data.manifest.schema import Schema
from monai_semiweak.data.manifest.tables import merge_tables
from monai_semiweak.errors import InputError

# Joining two people by mistake only makes a split coarser; parting one person's scans leaks.
_PATIENT = re.compile(
    r"sub-[a-z0-9]+(?=_|$)|brats-[a-z]+-\d+(?=-\d+$)|.*?(?<![a-z])(?:patient|pat|subject|subj|sub)[-_ ]?\d+",
    re.IGNORECASE,
)


def assemble(manifest: Schema, problems: Mapping[str, str] | None = None) -> Dataset:
    """Each of `problems`, by case or file, becomes a case that fails to load, so one check reports them all."""
    classes = numbered(manifest.classes, manifest.background)
    for name in manifest.priority:
        class_number(name, classes)
    entries, table_problems = merge_tables(manifest, classes)
    problems = {**table_problems, **(problems or {})}
    loader = Loader(classes, tuple(manifest.channels), tuple(manifest.priority), manifest.scribble_background)
    cases = {}
    for name, entry in entries.items():
        cases[name] = Case(name, partial(loader, entry), entry.patient or patient_of(name), _signature(loader, entry))
    cases |= {name: Case(name, partial(_fail, problem), name) for name, problem in problems.items()}
    validation = tuple(cases.pop(name) for name in dict.fromkeys(manifest.validation))
    return Dataset(classes, loader.channels, tuple(cases.values()), validation)


def patient_of(name: str) -> str:
    """patient001_frame12 belongs to patient001, and sub-01_ses-02 to sub-01. Any other case is its own patient."""
    match = _PATIENT.match(name)
    return match[0] if match else name


def _fail(problem: str) -> NoReturn:
    raise InputError(problem)


def _signature(loader: Loader, entry: Entry) -> str | None:
    try:
        states = [(part.name, (s := part.stat()).st_size, s.st_mtime_ns) for f in entry.files() for part in _parts(f)]
    except OSError:
        return None
    return hashlib.sha256(repr((loader, entry, states)).encode()).hexdigest()


def _parts(path: Path) -> Iterator[Path]:
    """The files that hold an image: a DICOM folder's slices, or a header and its detached voxels."""
    yield path
    if path.is_dir():
        yield from sorted(path.rglob("*"))
    elif path.suffix.lower() in (".mhd", ".nhdr"):
        yield from filter(Path.exists, map(path.with_suffix, (".raw", ".zraw", ".raw.gz")))
