"""What a manifest says about one case."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, model_validator

from monai_semiweak.data.manifest.fields import Axis, Checked, Exhaustive, File, Index, Model, Several, Slice, Slices


def _ordered(span: tuple[int, int]) -> tuple[int, int]:
    if span[0] > span[1]:
        raise ValueError(f"give the first voxel and then the last, not {list(span)}")
    return span


def _both_ends(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


def _bare_file(value: Any) -> Any:
    return {"file": value} if isinstance(value, str | Path) else value


def _none_as_word(value: Any) -> Any:
    return None if isinstance(value, str) and value.strip().casefold() in ("", "none") else value


Span = Annotated[tuple[int, int], BeforeValidator(_both_ends), AfterValidator(_ordered)]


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
    """A file of 3D Slicer's markups, or of labelme. Without a class, its labels or its name give it."""

    file: File
    name: str | None = Field(None, alias="class")


class Correction(Model):
    """A prediction that someone has mended. The slices that they changed count, and those that they `checked`."""

    file: File
    checked: Checked | None = None


class Overrides(Model):
    """A label map with its own values for the `classes`, and a negative one below them all where it says nothing."""

    file: File
    classes: dict[str, int]


class MaskSettings(Model):
    """How annotation is to be understood. A case's own setting replaces the manifest's."""

    slices: Slices | None = None
    unannotated: Several[int] | None = None
    not_annotated: Several[str] | None = None
    exhaustive_boxes: Exhaustive | None = None
    exhaustive_points: Exhaustive | None = None
    tight_boxes: bool | None = None
    segments: dict[str, Annotated[str | None, BeforeValidator(_none_as_word)]] | None = None
    numbering: Literal["file", "slicer_5.8"] | None = None
    alignment: Literal["index", "position"] | None = None
    spacing: Annotated[list[PositiveFloat], Field(min_length=2, max_length=3)] | None = None


class _Image(Model):
    image: Several[File] = Field(min_length=1)
    frame: Index | None = None
    patient: str | None = None
    mask: File | None = None
    structures: dict[str, File] = {}


class Entry(MaskSettings, _Image):
    """An image (one file, or a file a channel) with its annotation. `None` says nothing; an empty list says "none"."""

    corrections: Several[Annotated[Correction, BeforeValidator(_bare_file)]] = []
    overrides: Overrides | None = None
    scribbles: File | None = None
    boxes: list[Box] | None = None
    points: list[Point] | None = None
    markups: Several[Annotated[Markups, BeforeValidator(_bare_file)]] = []
    image_labels: Several[str] | None = None
    slice_labels: dict[Axis, dict[Slice, Several[str]]] = {}

    @model_validator(mode="after")
    def _one_mask(self) -> Self:
        if self.mask and self.structures:
            raise ValueError("give either mask, or structures with a file for each")
        return self

    def with_defaults(self, defaults: MaskSettings) -> Entry:
        unset = [key for key in MaskSettings.model_fields if getattr(self, key) is None]
        return self.model_copy(update={key: getattr(defaults, key) for key in unset})

    def label_files(self) -> list[Path]:
        """Those that outline structures."""
        return [*filter(None, [self.mask]), *self.structures.values(), *(one.file for one in self.corrections)]

    def files(self) -> Iterator[Path]:
        yield from self.image
        yield from self.label_files()
        yield from filter(None, [self.scribbles, self.overrides and self.overrides.file])
        yield from (markups.file for markups in self.markups)
