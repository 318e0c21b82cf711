"""Reading label files of every format onto a scan's grid."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats.alignment import align_labels
from monai_semiweak.data.formats.files import ITK, ending, is_rtstruct, is_segmentation
from monai_semiweak.data.formats.folders import is_picture
from monai_semiweak.data.formats.guards import reading
from monai_semiweak.data.formats.images import format_module, one_frame, read_file
from monai_semiweak.data.formats.segments import Segments, match_name
from monai_semiweak.data.formats.values import class_numbers, whole_numbers
from monai_semiweak.data.scan import Scan


def read_labels(
    path: Path,
    like: Scan,
    classes: Classes,
    unannotated: Collection[int] = (),
    priority: Sequence[str] = (),
    *,
    by_index: bool | None = None,
    frame: int | None = None,
    rename: Mapping[str, str | None] | None = None,
) -> np.ndarray:
    """Class numbers of shape `like.shape`, with `len(classes)` where nothing was annotated.

    Args:
        unannotated: the values that mean so. With 0 among them, so does what no named segment covers.
        priority: where named segments overlap, the class that comes first here wins.
        by_index: the layout pairs files of equal shape voxel by voxel, as nnU-Net does. None refuses where it matters.
        rename: the classes that segments of other names stand for. None leaves a segment out.
        frame: the time point to take, if the file has a fourth axis.
    """
    background = 0 if classes.background else None
    segments = _read_segments(path, like)
    if segments is None:
        labels = class_numbers(_readings(path, frame), classes, unannotated)
    else:
        background = None if 0 in unannotated else background
        with reading(path):
            empty = len(classes) if background is None else background
            labels = segments.renamed(rename or {}).class_numbers(classes, priority, empty)
    return align_labels(
        labels, like, unannotated=len(classes), background=background, cropped=segments is not None, by_index=by_index
    )


def read_label_map(path: Path, *, frame: int | None = None) -> Scan:
    """A label file's own values, as integers on its own grid."""
    segments = _read_segments(path)
    if segments is None:
        return _readings(path, frame)[0]
    with reading(path):
        return segments.label_map()


def stored_values(path: Path) -> list[np.ndarray]:
    """A label file's values as (i, j, k, frame), in each way that they can be read."""
    with reading(path):
        if is_segmentation(path) and ending(path) not in ITK:
            from monai_semiweak.data.formats import dicom_seg

            return [dicom_seg.stored_bytes(dicom_seg.library(path).seg.segread(path))]
    return [np.moveaxis(scan.voxels, 0, -1) for scan in _stored(path)]


def segment_names(path: Path) -> dict[str, int]:
    """The segments of a Slicer segmentation or DICOM SEG, with their values in `read_label_map`. Else empty."""
    segments = _read_segments(path)
    return {} if segments is None else dict(zip(segments.names, segments.distinct_values))


def classes_without_segment(
    path: Path, classes: Classes, rename: Mapping[str, str | None] | None = None
) -> tuple[str, ...]:
    """The foreground classes that a segmentation does not list, even as an empty segment. None for a label map."""
    segments = _read_segments(path)
    if segments is None:
        return ()
    listed = {match_name(name, classes) for name in segments.renamed(rename or {}).names}
    return tuple(classes.names[n] for n in classes.foreground if n not in listed)


def _read_segments(path: Path, like: Scan | None = None) -> Segments | None:
    with reading(path):
        if not is_segmentation(path):
            return None
        if is_rtstruct(path):
            from monai_semiweak.data.formats import rtstruct

            return rtstruct.read(path, like)
        if ending(path) in ITK:
            from monai_semiweak.data.formats import slicer

            return slicer.read(path)
        from monai_semiweak.data.formats import dicom_seg

        return dicom_seg.read(path, like)


def _readings(path: Path, frame: int | None) -> list[Scan]:
    scans = _stored(path)
    return [whole_numbers(one if frame is None or len(one.voxels) == 1 else one_frame(one, frame)) for one in scans]


def _stored(path: Path) -> list[Scan]:
    with reading(path):
        return format_module(path).read_mask(path) if is_picture(path) else [read_file(path)]
