"""COCO's boxes, polygons and run lengths, for 2D images."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from pydantic import NonNegativeInt, ValidationError, field_validator

from monai_semiweak.data.manifest.case_names import CaseNames
from monai_semiweak.data.manifest.document import read_document
from monai_semiweak.data.manifest.entry import Entry
from monai_semiweak.data.manifest.fields import Foreign, Position
from monai_semiweak.data.manifest.sketches import Shape, Sketch
from monai_semiweak.errors import InputError


class _Image(Foreign):
    id: str
    file_name: str
    width: NonNegativeInt | None = None
    height: NonNegativeInt | None = None


class _Category(Foreign):
    id: str
    name: str


class _Runs(Foreign):
    size: tuple[NonNegativeInt, NonNegativeInt]
    counts: list[NonNegativeInt] | str


class _Object(Foreign):
    image_id: str
    category_id: str
    bbox: list[Position] | None = None
    segmentation: list[list[Position]] | list[Position] | _Runs | None = None

    @field_validator("segmentation", mode="wrap")
    @classmethod
    def _one_error(cls, value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(f"{value!r:.60} is neither polygons of numbers nor run lengths") from None


class Coco(Foreign):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Object]

    @property
    def names(self) -> list[str]:
        """Of the categories that something has. Exports add one for the whole project."""
        used = {found.category_id for found in self.annotations}
        return [category.name for category in self.categories if category.id in used]


def read_coco(path: Path, entries: dict[str, Entry], names: CaseNames) -> tuple[dict[str, Sketch], dict[str, str]]:
    """By case, what is drawn, and what is wrong."""
    try:
        coco = Coco.parse(read_document(path), path)
        categories = {category.id: category.name for category in coco.categories}
        cases = {image.id: names.find(_file_of(image, path)) for image in coco.images}
        if len(set(cases.values())) < len(coco.images) or len(categories) < len(coco.categories):
            raise InputError("two images or two categories share an id or a case. Export it again.")
    except InputError as error:
        return {}, {path.name: str(error)}
    sketches, problems = {}, {}
    for image in coco.images:
        size = (image.width, image.height) if image.width and image.height else None
        sketches[cases[image.id]] = Sketch(path.name, size, [])
    for number, found in enumerate(coco.annotations, 1):
        try:
            if found.image_id not in cases or found.category_id not in categories:
                raise InputError("its image_id or category_id is not listed in the file")
            case, name = cases[found.image_id], categories[found.category_id]
            outlines = [] if entries[case].mask else _outlines(found, name, sketches[case])
            sketches[case].shapes.extend(outlines or [_box(found, name)])
        except InputError as error:
            problems[f"{path.name}, annotation {number}"] = str(error)
    return sketches, problems


def _file_of(image: _Image, path: Path) -> str:
    """With its folder if it lies beside the COCO file, as train and val may each have one of that name."""
    return f"{path.parent.name}/{image.file_name}" if (path.parent / image.file_name).is_file() else image.file_name


def _box(found: _Object, name: str) -> Shape:
    if not found.bbox or len(found.bbox) != 4 or min(found.bbox[2:]) <= 0:
        raise InputError("its bbox is empty. Remove it.")
    x, y, width, height = found.bbox
    return Shape(name, "box", [(x, y), (x + width, y + height)])


def _outlines(found: _Object, name: str, sketch: Sketch) -> list[Shape]:
    parts = found.segmentation
    if isinstance(parts, _Runs):
        height, width = parts.size
        if sketch.size not in (None, (width, height)):
            raise InputError(f"its run lengths are for {width} x {height} pixels, unlike its image. Export it again.")
        return [Shape(name, "pixels", [(0, 0), (width, height)], parts.counts)]
    polygons = [np.array(part) for part in ([parts] if parts and not isinstance(parts[0], list) else parts or [])]
    if any(len(polygon) % 2 for polygon in polygons):
        raise InputError("its polygon has an x without a y. Export it again.")
    polygons = [polygon.reshape(-1, 2) for polygon in polygons if len(polygon) > 4]
    # Programs for boxes write each as a polygon too.
    if len(polygons) == 1 and found.bbox and _is_box(polygons[0]):
        return []
    return [Shape(name, "polygon", polygon.tolist()) for polygon in polygons]


def _is_box(corners: np.ndarray) -> bool:
    return len(np.unique(corners, axis=0)) == 4 and all(len(np.unique(along)) == 2 for along in corners.T)
