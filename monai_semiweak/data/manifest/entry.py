"""What a manifest says about one case."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from monai_semiweak.data.manifest.fields import Axis, Exhaustive, File, Index, Model, Several, Slices


def _ordered(span: tuple[int, int]) -> tuple[int, int]:
    if span[0] > span[1]:
        raise ValueError(f"give the first voxel and then the last, not {list(span)}")
    return span


def _both_ends(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


Span = Annotated[tuple[Index, Index], BeforeValidator(_both_ends), AfterValidator(_ordered)]


class Point(Model):
    """A voxel of a class, counted from 0. In 2D, i is the column, j is the row and k is left out."""

    name: str = Field(alias="class")
    i: Index
    j: Index
    k: Index | None = None


class Box(Model):
    """The first and the last voxel along each axis, both inside the box. One number is a single slice."""

    name: str = Field(alias="class")
    i: Span
    j: Span
    k: Span | None = None


class Markups(Model):
    """A 3D Slicer .mrk.json file. Without a class, the labels in the file or the file's name give it."""

    file: File
    name: str | None = Field(None, alias="class")


class MaskSettings(Model):
    """How annotation is to be understood. A case's own setting replaces the manifest's."""

    slices: Slices | None = None
    unannotated: Several[int] | None = None
    not_annotated: Several[str] | None = None
    exhaustive_boxes: Exhaustive | None = None
    exhaustive_points: Exhaustive | None = None
    tight_boxes: bool | None = None


class _Image(Model):
    image: Several[File] = Field(min_length=1)
    patient: str | None = None
    mask: File | None = None


class Entry(MaskSettings, _Image):
    """An image (one file, or a file a channel) with its annotation. `None` says nothing; an empty list says "none"."""

    scribbles: File | None = None
    boxes: list[Box] | None = None
    points: list[Point] | None = None
    markups: Several[
        Annotated[Markups, BeforeValidator(lambda v: {"file": v} if isinstance(v, str | Path) else v)]
    ] = []
    image_labels: Several[str] | None = None
    slice_labels: dict[Axis, dict[Index, Several[str]]] = {}

    def with_defaults(self, defaults: MaskSettings) -> Entry:
        unset = [key for key in MaskSettings.model_fields if getattr(self, key) is None]
        return self.model_copy(update={key: getattr(defaults, key) for key in unset})

    def files(self) -> Iterator[Path]:
        yield from self.image
        yield from filter(None, (self.mask, self.scribbles))
        yield from (markups.file for markups in self.markups)
