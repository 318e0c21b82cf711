"""Telling the labels that a model made from those that people drew."""

from __future__ import annotations

import gzip
from pathlib import Path

from PIL import Image

from monai_semiweak.data.formats.files import TIFF, ending
from monai_semiweak.data.formats.writing import MODEL_LABELLED

_TIFF_DESCRIPTION = 270


def is_model_labelled(path: Path) -> bool:
    """Whether a readable label file's header holds the mark that `write_labels` puts there."""
    if path.is_dir():
        return False
    if ending(path) in TIFF:
        with Image.open(path) as picture:
            return MODEL_LABELLED in str(picture.getexif().get(_TIFF_DESCRIPTION))
    with gzip.open(path) if ending(path) == ".nii.gz" else path.open("rb") as file:
        return MODEL_LABELLED.encode() in file.read(2**16)
