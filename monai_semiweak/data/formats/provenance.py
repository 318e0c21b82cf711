"""Telling the labels that a model made from those that people drew or corrected."""

from __future__ import annotations

import gzip
import re
from pathlib import Path

from monai_semiweak.data.formats.files import ending, is_tiff
from monai_semiweak.data.formats.guards import reading
from monai_semiweak.data.formats.images import format_module
from monai_semiweak.data.formats.labels import segment_names, stored_values
from monai_semiweak.data.formats.mark import MODEL_LABELLED, mark


def is_model_labelled(path: Path) -> bool:
    """Whether a label file's header holds the mark that `write_labels` puts there. Editors keep it."""
    return MODEL_LABELLED.encode() in _header(path)


def is_untouched(path: Path) -> bool:
    """Whether a file is model-labelled, and surely holds the values that the model gave. That takes a digest."""
    header = _header(path)
    if MODEL_LABELLED.encode() not in header:
        return False
    names = segment_names(path)
    return any(mark(values, names).encode() in header for values in stored_values(path))


def digest_in(path: Path) -> bytes | None:
    """What tells which prediction a model-labelled file once was, however it has been edited since."""
    found = re.search(rb", digest (\w{16})", _header(path))
    return found[1] if found else None


def _header(path: Path) -> bytes:
    if path.is_dir():
        return b""
    with reading(path):
        if is_tiff(path):
            return format_module(path).description(path).encode()
        with gzip.open(path) if ending(path) == ".nii.gz" else path.open("rb") as file:
            return file.read(2**16)
