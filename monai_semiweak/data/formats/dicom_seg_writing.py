"""Predictions as DICOM SEG, through highdicom. A SEG joins its scan's study, so it names the patient as that does."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from pydicom.sr.coding import Code

from monai_semiweak import __version__
from monai_semiweak.atomic import atomic
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats.dicom import source_images
from monai_semiweak.data.formats.dicom_seg import library, stored_bytes
from monai_semiweak.data.formats.mark import mark
from monai_semiweak.data.formats.segments import segment_colour
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

_MAKER = "monai_semiweak"
_TISSUE = Code("85756007", "SCT", "Tissue")
_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
# The standard wants these present though empty, and programs that anonymise remove them.
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyID", "StudyDate", "StudyTime", "AccessionNumber"),
)


def write(labels: np.ndarray, like: Scan, path: Path, classes: Classes) -> None:
    """One binary segment for each foreground class, which is the kind that all viewers open."""
    assert like.source
    highdicom = library(path)
    sources, slices = source_images(like.source)
    for source in sources:
        source.update({keyword: None for keyword in _MAY_BE_EMPTY if keyword not in source})
        source.SliceThickness = source.get("SliceThickness") or f"{like.spacing[2]:.6g}"
    names = [_label(classes.names[n]) for n in classes.foreground]
    numbers = labels.T[slices].astype(np.min_scalar_type(len(classes))) + (not classes.background)
    try:
        with warnings.catch_warnings(action="ignore"):  # about the source's own names and numbers
            seg = highdicom.seg.Segmentation(
                source_images=sources,
                pixel_array=numbers,
                segmentation_type="BINARY",
                segment_descriptions=[_segment(highdicom, n, name) for n, name in enumerate(names)],
                series_instance_uid=highdicom.UID(),
                series_number=1000,
                sop_instance_uid=highdicom.UID(),
                instance_number=1,
                manufacturer=_MAKER,
                manufacturer_model_name=_MAKER,
                software_versions=__version__,
                device_serial_number="none",
                omit_empty_frames=bool(numbers.any()),  # a SEG needs at least one
                specific_character_set="ISO_IR 192",
            )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{like.source} lacks what a DICOM SEG must refer to ({error}). Predict it without --dicom-seg."
        ) from error
    seg.SeriesDescription = mark(stored_bytes(seg), names)
    with atomic(path) as partial:
        seg.save_as(partial)


def _label(name: str) -> str:
    return " ".join(name.replace("\\", "/").split())[:64].strip()


def _segment(highdicom: Any, n: int, name: str) -> Any:
    algorithm = highdicom.AlgorithmIdentificationSequence(_MAKER, _ARTIFICIAL_INTELLIGENCE, __version__)
    colour = highdicom.color.CIELabColor.from_rgb(*(round(255 * part) for part in segment_colour(n)))
    return highdicom.seg.SegmentDescription(n + 1, name, _TISSUE, _TISSUE, "AUTOMATIC", algorithm, display_color=colour)
