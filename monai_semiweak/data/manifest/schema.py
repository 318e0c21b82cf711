"""The keys at the top of a manifest."""

from __future__ import annotations

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from monai_semiweak.data.manifest.entry import Entry, MaskSettings
from monai_semiweak.data.manifest.fields import File, Model, Several, did_you_mean

VERSION = 1


def _version(value: Any) -> Any:
    if str(value) not in ("1", "1.0"):
        raise ValueError(f"this release reads version {VERSION}, not {value}")
    return VERSION


class Tables(Model):
    """Files that annotate many cases: CSV tables, and COCO's JSON."""

    slices: File | None = None
    points: File | None = None
    boxes: File | None = None
    image_labels: File | None = None
    coco: File | None = None


class _Header(Model):
    version: Annotated[Literal[1], BeforeValidator(_version)] = 1
    classes: dict[str, int]
    background: bool = True
    channels: Several[str] = Field(["image"], min_length=1)


class Schema(MaskSettings, _Header):
    scribble_background: int | None = None
    priority: Several[str] = []
    tables: Tables = Tables()
    validation: Several[str] = []
    cases: dict[str, Entry]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        values = list(self.classes.values())
        for what, items in (("value", values), ("name", [name.casefold() for name in self.classes])):
            for item, count in Counter(items).items():
                if count > 1:
                    raise ValueError(f"classes: {count} classes have the {what} {item!r}. Give each its own.")
        if len(values) < 2 and not (self.background and any(values)):
            raise ValueError("classes: name at least one structure besides the background, such as {liver: 1}")
        for name in self.validation:
            if name not in self.cases:
                raise ValueError(f"validation: there is no case {name!r}.{did_you_mean(name, self.cases)}")
        return self
