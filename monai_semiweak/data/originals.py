"""Hidden copies of model-labelled files. Only a comparison with one tells which slices a person has corrected."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from monai_semiweak.atomic import atomic
from monai_semiweak.data.formats import split_ending

FOLDER = ".originals"
VERSION = 1
_ENDING = ".original"  # so that no search for label files finds the copies


@dataclass(frozen=True)
class Original:
    """A label file as the model wrote it, for the case `name`. One that was `propagated` holds drawn slices too."""

    file: Path
    name: str
    scan: Path | None
    propagated: bool

    @property
    def folder(self) -> Path:
        """Where the model wrote it."""
        return self.file.parents[2]


def keep_original(path: Path, scan: Path | None, *, propagated: bool = False) -> Path:
    """Keep a copy beside `path`, which is returned. Earlier copies stay: a correction may be saved elsewhere."""
    copy = path.parent / FOLDER / split_ending(path)[0] / copy_name(path)
    if not copy.exists():
        with atomic(copy, durable=False) as partial:
            shutil.copyfile(path, partial)
    record = {"version": VERSION, "scan": _relative(scan, path.parent), "propagated": propagated}
    with atomic(copy.with_suffix(".json"), durable=False) as partial:
        partial.write_text(json.dumps(record), encoding="utf-8")
    return path


def originals_in(folder: Path) -> list[Original]:
    """What models have written to `folder`. Damaged records are passed over, as a power cut may leave them."""
    found = []
    for copy in sorted((folder / FOLDER).glob(f"*/[!.]*{_ENDING}")):
        try:
            record = json.loads(copy.with_suffix(".json").read_bytes())
            scan = record["scan"] and (folder.resolve() / record["scan"]).resolve()
            found.append(Original(copy, copy.parent.name, scan, record["propagated"]))
        except (OSError, ValueError, KeyError, TypeError):
            continue
    return found


def copy_name(path: Path) -> str:
    """The same for files with the same bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16] + split_ending(path)[1] + _ENDING


@contextmanager
def as_label_file(copy: Path) -> Iterator[Path]:
    """The copy under its true ending, which readers go by."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(shutil.copyfile(copy, Path(folder, copy.name.removesuffix(_ENDING))))


def _relative(scan: Path | None, folder: Path) -> str | None:
    """So that a project can be moved as a whole."""
    if scan is None:
        return None
    start, target = folder.resolve(), scan.resolve()
    return Path(os.path.relpath(target, start) if start.drive == target.drive else target).as_posix()
