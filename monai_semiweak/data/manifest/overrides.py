"""Later work on a case, such as slices submitted in 3D Slicer, which replaces whatever else is said where it lies."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from monai_semiweak.annotations import Annotation, Kind, Presence
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import read_label_map, read_labels, write_scan
from monai_semiweak.data.formats.alignment import align_labels
from monai_semiweak.data.formats.folders import is_picture
from monai_semiweak.data.formats.grids import itk_affine
from monai_semiweak.data.manifest.classes import class_number, numbered
from monai_semiweak.data.manifest.entry import Overrides
from monai_semiweak.data.scan import Scan


def write_overrides(labels: np.ndarray, scan: Scan, classes: Classes, file: Path) -> None:
    """From class numbers, with `len(classes)` where they say nothing."""
    values = np.array([*classes.values, _nothing(classes)], np.int32)[labels]
    write_scan(Scan(values[None], _in_pixels(scan) if _is_picture(scan) else scan.affine, scan.source), file)


def read_overrides(file: Path, scan: Scan, classes: Classes) -> np.ndarray:
    if not _is_picture(scan):
        return read_labels(file, scan, classes, [_nothing(classes)])
    own = read_label_map(file)
    labels = Scan(read_labels(file, own, classes, [_nothing(classes)])[None], own.affine)
    like = Scan(scan.voxels, _in_pixels(scan))
    return align_labels(labels, like, unannotated=len(classes), background=None, cropped=True, by_index=False)


def overridden(annotation: Annotation, overrides: Overrides, scan: Scan, classes: Classes) -> Annotation:
    own = numbered(overrides.classes, classes.background)
    numbers = [0 if n not in own.foreground else class_number(name, classes) for n, name in enumerate(own.names)]
    labels = read_overrides(overrides.file, scan, own)
    said = labels < len(own)
    index = np.where(said, np.array([*numbers, 0], annotation.index.dtype)[labels], annotation.index)

    def stands(presence: Presence) -> bool:
        key = presence.region.key
        return not said[key].any() or (
            presence.kind is not Kind.POINT and annotation.table[index[key], presence.label].any()
        )

    # An outline may stop short of a box's side, so a box that one crosses is tight no longer.
    presences = (replace(one, tight_axes=()) if said[one.region.key].any() else one for one in annotation.presences)
    return replace(annotation, index=index, presences=tuple(filter(stands, presences)))


def _nothing(classes: Classes) -> int:
    return min(0, *classes.values) - 1


def _is_picture(scan: Scan) -> bool:
    return scan.source is not None and is_picture(scan.source)


def _in_pixels(picture: Scan) -> np.ndarray:
    """As it is stored, so that neither its dpi nor an EXIF tag that turns it moves its annotation."""
    affine = itk_affine(picture)
    return affine / np.linalg.norm(np.c_[affine[:, :3], [0, 0, 0, 1]], axis=1, keepdims=True)
