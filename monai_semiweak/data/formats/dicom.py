"""A DICOM series in a folder, or a single DICOM image, through SimpleITK.

ITK's own series reader passes over damaged files and spreads uneven slices evenly, so the slices are stacked here.
"""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from monai_semiweak.data.formats import itk
from monai_semiweak.data.formats.files import is_dicom_slice
from monai_semiweak.data.formats.guards import check_size, reading
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

_SERIES_UID, _SERIES_NUMBER, _SERIES_DESCRIPTION = "0020|000e", "0020|0011", "0008|103e"
_UNEVEN = 0.1  # of the distance between slices; positions are often rounded


def count_channels(path: Path) -> int:
    return _header(_slice_files(path)[0]).GetNumberOfComponents()


def read(path: Path) -> Scan:
    headers = [_header(file) for file in _slice_files(path)]
    _check_one_series(path, headers)
    if len(headers) == 1:
        return _voxels(headers[0])
    first = headers[0]
    check_size(path, (*first.GetSize()[:2], len(headers), first.GetNumberOfComponents()))
    order, affine = _stack_geometry(path, headers)
    # Each slice has its own rescaling, and so may have its own type.
    slices = [_voxels(headers[n]).voxels.T for n in order]
    return Scan(np.concatenate(slices).T, affine, path)


def source_images(path: Path) -> tuple[list[Any], np.ndarray]:
    """The headers as pydicom reads them, and for each of their frames, in order, its slice of the scan."""
    import pydicom

    files = _slice_files(path)
    headers = [_header(file) for file in files]
    order = _stack_geometry(path, headers)[0] if len(files) > 1 else np.arange(headers[0].GetSize()[2])
    return [pydicom.dcmread(file, stop_before_pixels=True) for file in files], np.argsort(order)


def _slice_files(path: Path) -> list[Path]:
    files = sorted(filter(is_dicom_slice, path.iterdir() if path.is_dir() else [path]))
    if not files:
        raise InputError(f"{path} holds no DICOM image. Give the folder that holds the slices of one series.")
    return files


def _header(file: Path) -> Any:
    with reading(file):
        return itk.read_header(file, "GDCMImageIO")


def _voxels(header: Any) -> Scan:
    with reading(Path(header.GetFileName())):
        return itk.read_voxels(header)


def _check_one_series(folder: Path, headers: list[Any]) -> None:
    series = [itk.text_of(header, _SERIES_UID) for header in headers]
    if len(counts := Counter(series)) > 1:
        names = (f"{_series_name(headers[series.index(uid)])} with {count} file(s)" for uid, count in counts.items())
        raise InputError(f"{folder} holds {len(counts)} DICOM series: {'; '.join(names)}. Give each its own folder.")


def _series_name(header: Any) -> str:
    number, description = itk.text_of(header, _SERIES_NUMBER), itk.text_of(header, _SERIES_DESCRIPTION)
    return f"series {number or '?'} {description!r} ({_name(header)})"


def _stack_geometry(folder: Path, headers: list[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The slices' order along their normal, and the affine, which a tilted gantry shears."""
    affines = np.array([itk.affine_of(header) for header in headers])
    for header, affine in zip(headers, affines):
        same_plane = np.allclose(affine[:3, :2], affines[0, :3, :2], rtol=0, atol=1e-3)
        if header.GetSize() != (*headers[0].GetSize()[:2], 1) or not same_plane:
            raise InputError(
                f"In {folder}, {_name(header)} and {_name(headers[0])} are not slices of one volume: they differ in "
                "size or orientation, or hold several frames. Keep one volume in a folder, with no localizer."
            )
    order = np.argsort(affines[:, :3, 3] @ np.cross(affines[0, :3, 0], affines[0, :3, 1]))
    positions = affines[order, :3, 3]
    gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    step = (positions[-1] - positions[0]) / len(gaps)
    if gaps.min() < 1e-4:
        one, other = (_name(headers[n]) for n in order[gaps.argmin() :][:2])
        raise InputError(
            f"In {folder}, {one} and {other} lie at the same position: they are copies, echoes or time points. "
            "Keep one volume in a folder."
        )
    drift = np.linalg.norm(positions - positions[0] - np.outer(np.arange(len(positions)), step), axis=1)
    if drift.max() > _UNEVEN * np.linalg.norm(step):
        one, other = (_name(headers[n]) for n in order[gaps.argmax() :][:2])
        raise InputError(
            f"{folder} has missing or uneven slices: {one} and {other} are {gaps.max():.3g} mm apart, others "
            f"{gaps.min():.3g} mm. Add the missing files, or resample the series to NIfTI."
        )
    affine = affines[order[0]]
    affine[:3, 2] = step
    return order, affine


def _name(header: Any) -> str:
    return Path(header.GetFileName()).name
