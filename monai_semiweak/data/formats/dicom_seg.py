"""DICOM SEG, through highdicom. Its frames are placed by their positions, since empty ones are left out."""

from __future__ import annotations

from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from monai_semiweak.data.formats.dicom_frames import functional_group
from monai_semiweak.data.formats.grids import LPS, own_affine
from monai_semiweak.data.formats.guards import check_size
from monai_semiweak.data.formats.segments import Segments
from monai_semiweak.data.formats.stored import check_dicom
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

_OFF_SLICE = 0.1  # of the distance between slices


def library(path: Path) -> ModuleType:
    try:
        import highdicom
    except ImportError:
        raise InputError(
            f"{path} is a DICOM SEG, which needs the extra 'dicom': pip install 'monai_semiweak[dicom]'"
        ) from None
    return highdicom


def stored_bytes(seg: Any) -> np.ndarray:
    return np.frombuffer(seg.PixelData, np.uint8)[:, None]


def read(path: Path, like: Scan | None) -> Segments:
    """`like` tells how thick the frames are where the file does not."""
    seg = library(path).seg.segread(path)
    check_size(path, (seg.Columns, seg.Rows, int(seg.NumberOfFrames)))
    check_dicom(path, seg)
    frames = range(int(seg.NumberOfFrames))
    slices, affine = _geometry(path, seg, like)
    shape = (seg.Columns, seg.Rows, int(slices.max()) + 1)
    check_size(path, shape)
    label_map = seg.SegmentationType == "LABELMAP"
    empty = seg.get("PixelPaddingValue", 0) if label_map else None
    listed = [segment for segment in seg.SegmentSequence if segment.SegmentNumber != empty]
    values = [int(segment.SegmentNumber) for segment in listed]
    owners = [
        functional_group(seg, frame, "SegmentIdentificationSequence").get("ReferencedSegmentNumber") for frame in frames
    ]
    half = seg.get("MaximumFractionalValue", 1) / 2

    def mask(n: int) -> np.ndarray:
        voxels = np.zeros(shape, bool, order="F")
        for frame in frames:
            if label_map or owners[frame] == values[n]:
                pixels = seg.get_stored_frame(frame + 1).T
                voxels[..., slices[frame]] |= pixels == values[n] if label_map else pixels >= half
        return voxels

    return Segments(path, [str(segment.SegmentLabel) for segment in listed], values, mask, shape, affine)


def _geometry(path: Path, seg: Any, like: Scan | None) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's slice number, and the RAS affine of those slices."""
    frames = range(int(seg.NumberOfFrames))
    positions = [functional_group(seg, frame, "PlanePositionSequence").get("ImagePositionPatient") for frame in frames]
    orientations = [
        functional_group(seg, frame, "PlaneOrientationSequence").get("ImageOrientationPatient") for frame in frames
    ]
    if not any(positions):
        return _referenced_frames(path, seg, like)
    if None in (*positions, *orientations) or np.ptp(np.array(orientations, float), axis=0).max() > 1e-3:
        raise InputError(f"The frames of {path} are no parallel slices with positions. Export it as a label map.")
    origins = np.array(positions, float) @ LPS[:3, :3]
    across, down = np.array(orientations[0], float).reshape(2, 3) @ LPS[:3, :3]
    normal = np.cross(across, down)
    heights = origins @ normal - (origins @ normal).min()
    measures = functional_group(seg, 0, "PixelMeasuresSequence")
    gaps = np.diff(np.unique(heights.round(2)))
    distances = (
        measures.get("SpacingBetweenSlices"),
        None if like is None else np.abs(normal @ like.affine[:3, :3]).max(),
        min(gaps, default=None),
        measures.get("SliceThickness") or 1,
    )
    for distance in (abs(float(distance)) for distance in distances if distance):
        slices = np.rint(heights / distance).astype(int)
        first = origins[heights.argmin()]
        step = (origins[heights.argmax()] - first) / slices.max() if slices.max() else normal * distance
        if np.abs(origins - first - np.outer(slices, step)).max() < _OFF_SLICE * distance:
            affine = np.eye(4)
            row_spacing, column_spacing = map(float, measures.PixelSpacing)
            affine[:3] = np.column_stack([across * column_spacing, down * row_spacing, step, first])
            return slices, affine
    raise InputError(f"The frames of {path} are unevenly spaced. Export it as a label map on the image's grid.")


def _referenced_frames(path: Path, seg: Any, like: Scan | None) -> tuple[np.ndarray, np.ndarray]:
    """A radiograph or an ultrasound clip has no positions, so its segments name the frames that they lie on."""
    derivations = (functional_group(seg, n, "DerivationImageSequence") for n in range(int(seg.NumberOfFrames)))
    sources = [(derivation.get("SourceImageSequence") or [{}])[0] for derivation in derivations]
    slices = np.array([int(source.get("ReferencedFrameNumber") or 1) - 1 for source in sources])
    files = {source.get("ReferencedSOPInstanceUID") for source in sources}
    fits = like is None or (like.shape[:2] == (seg.Columns, seg.Rows) and slices.max() < like.shape[2])
    if len(files) > 1 or not fits or slices.min() < 0:
        raise InputError(
            f"The frames of {path} have no positions, and are not those of one image file of the scan's size. "
            "Check that they belong together, or export it as a label map."
        )
    return slices, LPS if like is None else own_affine(like)
