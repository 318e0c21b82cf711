"""COCO's bounding boxes, for 2D images."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict, Field

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.manifest.case_names import CaseNames
from monai_semiweak.data.manifest.classes import class_number
from monai_semiweak.data.manifest.document import read_document
from monai_semiweak.data.manifest.entry import Box, Entry
from monai_semiweak.data.manifest.fields import Model
from monai_semiweak.errors import InputError

_Pixels = Annotated[float, Field(gt=-0.5, allow_inf_nan=False)]


class _Item(Model):
    model_config = ConfigDict(extra="ignore")


class _Image(_Item):
    id: str
    file_name: str


class _Category(_Item):
    id: str
    name: str


class _Object(_Item):
    image_id: str
    category_id: str
    bbox: tuple[_Pixels, _Pixels, _Pixels, _Pixels]


class _Coco(_Item):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Object]


def add_coco(path: Path, entries: dict[str, Entry], names: CaseNames, classes: Classes) -> dict[str, str]:
    """Adds the boxes to `entries`, and returns what is wrong. An image that is listed with no box has `boxes: []`."""
    try:
        coco = _Coco.parse(read_document(path), path)
        categories = {category.id: category.name for category in coco.categories}
        cases = {image.id: entries[names.find(image.file_name)] for image in coco.images}
        if len(cases) < len(coco.images) or len(categories) < len(coco.categories):
            raise InputError("two images or two categories share an id. Export it again.")
    except InputError as error:
        return {path.name: str(error)}
    for entry in cases.values():
        entry.boxes = entry.boxes or []
    problems = {}
    for number, found in enumerate(coco.annotations, 1):
        try:
            if found.image_id not in cases or found.category_id not in categories:
                raise InputError("its image_id or category_id is not listed in the file")
            name, entry = classes.names[class_number(categories[found.category_id], classes)], cases[found.image_id]
            x, y, width, height = found.bbox
            box = Box.model_validate({"class": name, "i": _span(x, width), "j": _span(y, height)})
            entry.boxes = [*(entry.boxes or []), box]
        except InputError as error:
            problems[f"{path.name}, annotation {number}"] = str(error)
    return problems


def _span(start: float, size: float) -> tuple[int, int]:
    """The pixels whose centres it covers. COCO measures from the corner of the first pixel."""
    if size <= 0:
        raise InputError("its bbox is empty. Remove it.")
    first, last = math.ceil(start - 0.5), math.ceil(start + size - 0.5) - 1
    return (first, last) if first <= last else (max(int(start + size / 2), 0),) * 2
