"""The keys at the top of a manifest."""

from __future__ import annotations

from collections import Counter
from typing import Annotated, Any, Final, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from monai_semiweak.data.manifest.entry import Entry, MaskSettings
from monai_semiweak.data.manifest.fields import File, Model, Several, did_you_mean

VERSION: Final = 2  # In version 1, a mask that says nothing of its slices is dense unless it looks otherwise.


def _version(value: Any) -> Any:
    if str(value) not in ("1", "1.0", "2", "2.0"):
        raise ValueError(f"this release reads versions 1 and {VERSION}, not {value}")
    return int(float(value))


class Tables(Model):
    """Files that annotate many cases: CSV tables, and COCO's JSON."""

    slices: File | None = None
    points: File | None = None
    boxes: File | None = None
    image_labels: File | None = None
    coco: Several[File] | None = None


class _Header(Model):
    version: Annotated[Literal[1, 2], BeforeValidator(_version)] = 1
    classes: dict[str, int]
    background: bool = True
    channels: Several[str] = Field(default=["image"], min_length=1)


class Schema(MaskSettings, _Header):
    scribble_background: int | None = None
    priority: Several[str] = []
    regions: dict[str, Several[str]] = {}
    tables: Tables = Tables()
    predictions: Several[File] = []
    left_out: Several[File] = []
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
        for region, names in self.regions.items():
            for name in names or [""]:
                if name not in self.classes:
                    raise ValueError(
                        f"regions: {region}: there is no class {name!r}.{did_you_mean(name, self.classes)}"
                    )
        for name in self.validation:
            if name not in self.cases:
                raise ValueError(f"validation: there is no case {name!r}.{did_you_mean(name, self.cases)}")
        return self
