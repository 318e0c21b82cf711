"""The files that Slicer fetches, made so that it can take none of them for another."""

from __future__ import annotations

import hashlib
import shutil
import tempfile
import uuid
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from monai_semiweak.data.formats import itk, split_ending, write_scan
from monai_semiweak.data.scan import Scan
from monai_semiweak.label.viewing import fingerprint

KEPT = 16
_READERS = {".nii.gz": "NiftiImageIO", ".nii": "NiftiImageIO", ".nrrd": "NrrdImageIO", ".mha": "MetaImageIO"}
_LETTERS = str.maketrans("0123456789", "ghijklmnop")


class Outbox:
    """Slicer reads a path on its own machine if there is one like it, so the folder's name is random."""

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory:
        return tempfile.TemporaryDirectory(prefix="semiweak-")

    def scan(self, view: Scan, files: Sequence[Path]) -> Path:
        """Named by its content, for Slicer's cache, and with no digit, as Slicer stacks numbered pictures."""
        digest = hashlib.sha256(fingerprint(view).encode() + view.affine.tobytes()).hexdigest()[:16]
        as_it_is = len(files) == len(view.voxels) == 1 and _slicer_reads_as(files[0], view)
        path = self._make_room(f"scan_{digest.translate(_LETTERS)}{split_ending(files[0])[1] if as_it_is else '.nrrd'}")
        if as_it_is:
            shutil.copyfile(files[0], path)
        else:
            in_colour = len(view.voxels) == 3 and view.voxels.dtype == np.uint8
            write_scan(Scan(view.voxels if in_colour else view.voxels[:1], view.affine), path)
        return path

    def new_file(self, ending: str) -> Path:
        return self._make_room(f"label_{uuid.uuid4().hex}{ending}")

    def _make_room(self, name: str) -> Path:
        folder = Path(self._folder.name)
        for old in sorted(folder.iterdir(), key=lambda file: file.stat().st_mtime)[:-KEPT]:
            old.unlink()
        return folder / name


def _slicer_reads_as(file: Path, view: Scan) -> bool:
    if not (reader := _READERS.get(split_ending(file)[1])):
        return False
    try:
        header = itk.read_header(file, reader)
    except RuntimeError:
        return False
    return header.GetSize() == view.shape and np.allclose(itk.affine_of(header), view.affine, atol=1e-4)
