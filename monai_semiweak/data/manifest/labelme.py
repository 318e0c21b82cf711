"""labelme's JSON: the shapes on one picture."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from pydantic import Field

from monai_semiweak.data.formats.guards import reading
from monai_semiweak.data.manifest.fields import Foreign, Position
from monai_semiweak.data.manifest.sketches import Shape, Sketch
from monai_semiweak.errors import InputError

_AROUND = np.exp(2j * np.pi * np.arange(90) / 90)


class _Shape(Foreign):
    label: str
    points: list[tuple[Position, Position]] = Field(min_length=1)
    shape_type: str | None = None
    mask: str | None = None


class _Labelme(Foreign):
    shapes: list[_Shape]
    width: int | None = Field(None, alias="imageWidth")
    height: int | None = Field(None, alias="imageHeight")


def read_labelme(content: dict[str, Any], path: Path, name: str | None = None) -> Sketch:
    """`name` replaces the shapes' labels."""
    found = _Labelme.parse(content, path)
    size = (found.width, found.height) if found.width and found.height else None
    with reading(path):
        return Sketch(path.name, size, [one for shape in found.shapes for one in _shapes(shape, path, name)])


def _shapes(shape: _Shape, path: Path, name: str | None) -> Iterator[Shape]:
    from monai_semiweak.data.formats.polygons import runs_of

    name, kind, points = name or shape.label, shape.shape_type or "polygon", shape.points
    if kind == "polygon":
        yield Shape(name, "polygon", points)
    elif kind in ("rectangle", "oriented_rectangle", "rotation"):
        yield Shape(name, "box", points)
    elif kind == "circle":
        centre, edge = (complex(*point) for point in points)
        yield Shape(name, "polygon", [(z.real, z.imag) for z in (centre + abs(edge - centre) * _AROUND).tolist()])
    elif kind in ("point", "points"):
        yield from (Shape(name, "point", [point]) for point in points)
    elif kind in ("line", "linestrip"):
        yield Shape(name, "line" if len(points) > 1 else "point", points)
    elif kind == "mask" and shape.mask:
        with Image.open(io.BytesIO(base64.b64decode(shape.mask))) as picture:
            pixels = np.array(picture.convert("L")).T > 0
        x, y = map(int, points[0])
        yield Shape(name, "pixels", [(x, y), (x + pixels.shape[0], y + pixels.shape[1])], runs_of(pixels))
    else:
        raise InputError(f"{path} holds a shape of the kind {kind!r}, which is not read. Draw it as a polygon.")
