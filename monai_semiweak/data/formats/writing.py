"""Writing predictions and images. Only voxels and geometry are written: no header text is ever copied."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from monai_semiweak.atomic import atomic
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats.dtypes import compact, integer_type
from monai_semiweak.data.formats.files import DICOM, NIFTI, PICTURES, SLICER, TIFF, ending
from monai_semiweak.data.formats.folders import is_dicom, is_stack
from monai_semiweak.data.formats.grids import itk_affine, own_affine
from monai_semiweak.data.formats.images import format_module
from monai_semiweak.data.formats.mark import MODEL_LABELLED, mark
from monai_semiweak.data.formats.pixels import as_mask
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

# Formats that keep their voxels in a second file cannot be replaced atomically; JPEG would change the values.
_LABEL_ENDINGS = {
    **dict.fromkeys(PICTURES, ".png"),
    **{same: same for same in (*NIFTI, *TIFF, ".nrrd", ".mha", ".png")},
    **{".mhd": ".mha", ".nhdr": ".nrrd", SLICER: ".nrrd"},
}


def label_path(source: Path | None, stem: Path, *, seg_nrrd: bool = False, dicom_seg: bool = False) -> Path:
    """Where `write_labels` puts the labels of an image read from `source`."""
    if dicom_seg and source and is_dicom(source):
        return stem.with_name(stem.name + ".dcm")
    if not seg_nrrd and source and _is_tilted(source):  # ITK, and so Slicer, cannot place a sheared NIfTI
        return stem.with_name(stem.name + ".nrrd")
    suffix = (
        SLICER if seg_nrrd else _LABEL_ENDINGS.get(ending(source) if source and not is_stack(source) else "", ".nii.gz")
    )
    return stem.with_name(stem.name + suffix)


def _is_tilted(source: Path) -> bool:
    try:
        return is_dicom(source) and format_module(source).is_tilted(source)
    except InputError:  # reading the scan will say why
        return False


def write_labels(
    labels: np.ndarray, like: Scan, stem: Path, classes: Classes, *, seg_nrrd: bool = False, dicom_seg: bool = False
) -> Path:
    """Write class numbers on `like`'s grid, as the user's values and in `like`'s format. Returns the file's path.

    `labels` are (i, j, k), or (frame, i, j, k) for a cine. `dicom_seg` holds for a scan that came as DICOM.
    """
    if labels.shape[-3:] != like.shape:
        raise ValueError(f"Labels of shape {labels.shape} are not on the scan's grid of {like.shape}.")
    path = label_path(like.source, stem, seg_nrrd=seg_nrrd, dicom_seg=dicom_seg)
    frames = labels[None] if labels.ndim == 3 else labels
    if len(frames) > 1 and ending(path) in (SLICER, *DICOM):
        raise InputError(
            f"{like.source} has {len(frames)} frames, and a {ending(path)} file holds the segments of one. "
            "Predict it without --seg-nrrd and --dicom-seg."
        )
    if ending(path) in DICOM:
        from monai_semiweak.data.formats.dicom_seg_writing import write

        write(frames[0], like, path, classes)
        return path
    if seg_nrrd:
        from monai_semiweak.data.formats import slicer

        with atomic(path) as partial:
            slicer.write(Scan(frames, itk_affine(like)), partial, classes)
        return path
    low, high = min(classes.values), max(classes.values)
    table = np.array(classes.values, integer_type(low, high))
    # Looking each voxel up takes longer than writing it.
    values = frames.astype(table.dtype, copy=False) if (table == range(len(table))).all() else table[frames]
    module, description = format_module(path), mark(np.moveaxis(values, 0, -1))
    if ending(path) in PICTURES and low >= 0 and (len(frames) == 1 or high < 2**16):
        values = as_mask(values, high)
    with atomic(path) as partial:
        module.write(
            replace(like, voxels=values, fourth_axis="frames" if len(frames) > 1 else "colours"), partial, description
        )
    return path


def write_probabilities(levels: np.ndarray, like: Scan, path: Path) -> None:
    """(C, i, j, k) or (C, i, j, k, frame) in 255ths, as a NIfTI file that readers scale to between 0 and 1."""
    from monai_semiweak.data.formats import nifti

    with atomic(path) as partial:
        nifti.write(replace(like, voxels=levels, affine=own_affine(like)), partial, MODEL_LABELLED, 1 / 255)


def write_scan(scan: Scan, path: Path) -> None:
    """Write an image in the format of `path`'s ending."""
    endings = sorted(set(_LABEL_ENDINGS.values()))
    if ending(path) not in endings:
        raise InputError(f"{path} cannot be written. Use one of the endings {', '.join(endings)}.")
    with atomic(path) as partial:
        format_module(path).write(replace(scan, voxels=compact(scan.voxels)), partial, "")
