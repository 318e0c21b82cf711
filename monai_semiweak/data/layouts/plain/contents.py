"""What a case's label files hold: values, names, and how they were painted."""

from __future__ import annotations

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from tqdm import tqdm

from monai_semiweak.data.formats import read_label_map, segment_names
from monai_semiweak.data.formats.files import is_rtstruct
from monai_semiweak.data.formats.folders import is_picture, is_stack, pictures_of
from monai_semiweak.data.manifest import Entry
from monai_semiweak.data.manifest.labelme import read_labelme
from monai_semiweak.data.manifest.markups import names_in, read_markups
from monai_semiweak.data.manifest.masks import find_slices, looks_painted
from monai_semiweak.data.manifest.sketches import UNANNOTATED
from monai_semiweak.errors import InputError

MAX_CLASSES = 255


@dataclass
class Contents:
    """
    Attributes:
        values: those of its label maps, but 0.
        segments: the names of its segments or of its structures' files. A class that is not among them has none.
        shapes: the names on its polygons, boxes and points.
        volume: whether its mask may have several slices.
        painted: whether only a few of them seem painted.
        solid: whether it has paint, and looks like anatomy instead.
        block: whether nothing shows the axis of those that are.
        filled: whether 255 fills a whole slice, as it does where it means unannotated.
    """

    values: set[int] = field(default_factory=set)
    segments: list[str] = field(default_factory=list)
    shapes: list[str] = field(default_factory=list)
    volume: bool = False
    painted: bool = False
    solid: bool = False
    block: bool = False
    filled: bool = False


def survey(entries: Mapping[str, Entry]) -> dict[str, Contents]:
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as readers:
        found = readers.map(_contents, entries.values())
        return dict(zip(entries, tqdm(found, "Reading masks", len(entries), leave=False, delay=2, disable=None)))


def _contents(entry: Entry) -> Contents:
    found = Contents(segments=list(entry.structures), volume=bool(entry.structures) and not _is_flat(entry))
    for markups in entry.markups:
        if markups.file.is_file() and not markups.name:
            content = read_markups(markups.file)
            labelme = "shapes" in content
            names = [s.name for s in read_labelme(content, markups.file).shapes] if labelme else names_in(content)
            found.shapes += [name for name in names if name != UNANNOTATED]
    for file in filter(None, (entry.mask, entry.scribbles)):
        if is_stack(file):
            for picture in pictures_of(file):
                _add_values(found, read_label_map(picture).voxels, picture)
            found.volume |= file is entry.mask
        elif file.exists():
            _add_file(found, file, entry)
    return found


def _add_file(found: Contents, file: Path, entry: Entry) -> None:
    names = list(segment_names(file))
    (found.segments if file is entry.mask else found.shapes).extend(names)
    if is_rtstruct(file):
        found.volume = True
        return
    labels = read_label_map(file, frame=entry.frame)
    voxels = labels.voxels[0]
    if not names:
        _add_values(found, voxels, file)
    if file is entry.mask:
        found.volume = not _is_flat(entry) if names else min(labels.shape) > 1  # a segmentation may be cropped
        if min(labels.shape) > 1:
            found.filled = 255 in found.values and any((voxels == 255).all(a).any() for a in ((0, 1), (0, 2), (1, 2)))
            found.painted = bool(looks_painted(voxels, voxels > 0, labels.spacing))
            found.solid = not found.painted and bool(voxels.any())
            try:
                find_slices(voxels > 0, labels.spacing)
            except InputError:
                found.block = True


def _add_values(found: Contents, voxels: np.ndarray, file: Path) -> None:
    found.values.update(np.unique(voxels[voxels != 0]).tolist())
    if len(found.values) > MAX_CLASSES:
        hint = " Save masks as PNG, without smoothing." * is_picture(file)
        raise InputError(f"{file} is named like a label, but holds over {MAX_CLASSES} values.{hint}")


def _is_flat(entry: Entry) -> bool:
    image = entry.image[0]
    return is_picture(image) and not is_stack(image) and image.suffix.lower() not in (".tif", ".tiff")
