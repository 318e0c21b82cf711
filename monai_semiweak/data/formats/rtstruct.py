"""DICOM RTSTRUCT, through pydicom. Its contours are millimetres, so only a scan gives them voxels."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from monai_semiweak.data.formats.files import is_dicom_slice
from monai_semiweak.data.formats.grids import LPS
from monai_semiweak.data.formats.guards import reading
from monai_semiweak.data.formats.polygons import fill_polygon
from monai_semiweak.data.formats.segments import Segments
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

_IDENTIFIERS = ("SeriesInstanceUID", "FrameOfReferenceUID", "ReferencedFrameOfReferenceUID")


def read(path: Path, like: Scan | None) -> Segments:
    """Without `like`, only the names can be had. A structure with no contour was never outlined, and is not listed."""
    content = pydicom.dcmread(path, force=True)
    names = {int(roi.ROINumber): str(roi.ROIName) for roi in content.StructureSetROISequence}
    contours = _closed_contours(content)
    numbers = list(contours)
    if like and like.source and (own := identifiers(like.source)) and own.isdisjoint(_identifiers(content)):
        raise InputError(f"{path} was drawn on another series than {like.source}. Pair it with its own.")

    def mask(n: int) -> np.ndarray:
        if like is None:
            raise InputError(f"{path} is an RTSTRUCT, which has no voxels of its own. List it with its scan.")
        try:
            return _filled([_in_voxels(contour, like) for contour in contours[numbers[n]]], like.shape)
        except InputError as error:
            raise InputError(f"{path}, {names[numbers[n]]!r}: {error}") from error

    shape, affine = (like.shape, like.affine) if like else ((1, 1, 1), np.eye(4))
    return Segments(path, [names[number] for number in numbers], range(1, len(numbers) + 1), mask, shape, affine)


def contoured_axis(path: Path, like: Scan) -> int:
    """The axis of `like` whose slices the contours lie on."""
    with reading(path):
        contours = [c for group in _closed_contours(pydicom.dcmread(path, force=True)).values() for c in group]
        return _flat_axis([_in_voxels(contour, like) for contour in contours]) if contours else 2


def identifiers(path: Path) -> set[str]:
    """The series and frames of reference that a DICOM file or series has or refers to. Empty for other formats."""
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    first = next(filter(is_dicom_slice, files), path if path.suffix.lower() in ("", ".dcm") else None)
    if first is None or first.is_dir():
        return set()
    with reading(first):
        return _identifiers(pydicom.dcmread(first, stop_before_pixels=True, force=True))


def _identifiers(content: Any) -> set[str]:
    found = set()
    for element in content:
        if element.keyword in _IDENTIFIERS and element.value:
            found.add(str(element.value))
        elif element.VR == "SQ" and element.keyword not in ("ROIContourSequence", "PerFrameFunctionalGroupsSequence"):
            found.update(*map(_identifiers, element.value))
    return found


def _closed_contours(content: Any) -> dict[int, list[Any]]:
    found = defaultdict(list)
    for roi in content.get("ROIContourSequence", []):
        for contour in roi.get("ContourSequence", []):
            if contour.ContourGeometricType.startswith("CLOSED"):
                found[int(roi.ReferencedROINumber)].append(contour)
    return found


def _in_voxels(contour: Any, like: Scan) -> np.ndarray:
    numbers = contour.get_item("ContourData").value
    # pydicom makes an object of each number, and leaves a contour of over 64 kB as text.
    numbers = numbers.strip(b"\0 ").split(b"\\") if isinstance(numbers, bytes) else list(numbers)
    matrix = np.linalg.solve(like.affine, LPS)
    return np.array(numbers, float).reshape(-1, 3) @ matrix[:3, :3].T + matrix[:3, 3]


def _flat_axis(contours: list[np.ndarray]) -> int:
    depths = np.max([np.ptp(contour, axis=0) for contour in contours], axis=0)
    if depths.min() > 0.5:
        raise InputError("its contours do not lie on the scan's slices. Give the series that they were drawn on.")
    return 2 if depths[2] <= 0.5 else int(depths.argmin())


def _filled(contours: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """A contour inside another of the same plane is a hole."""
    axis, voxels = _flat_axis(contours), np.zeros(shape, bool, order="F")
    slices, planes = np.moveaxis(voxels, axis, 0), defaultdict(list)
    for contour in contours:
        planes[round(20 * float(contour[:, axis].mean())) / 20].append(np.delete(contour, axis, 1) + 0.5)
    within = [height for height in planes if 0 <= round(height) < len(slices)]
    for height in within:
        plane = np.zeros(slices.shape[1:], bool)
        for corners in planes[height]:
            key, inside = fill_polygon(corners, plane.shape)
            plane[key] ^= inside
        slices[round(height)] |= plane
    if not any(((c >= 0) & (c <= slices.shape[1:])).all(1).any() for height in within for c in planes[height]):
        raise InputError("its contours lie outside the scan. Check that they belong together.")
    return voxels
