from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from monai_semiweak.data.manifest.document import read_document, write_document
from monai_semiweak.data.manifest.entry import Entry, Settings
from monai_semiweak.data.manifest.fields import File, Model, Several, did_you_mean

if TYPE_CHECKING:
    from monai_semiweak.data.dataset import Dataset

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


class Manifest(Settings, _Header):
    """A dataset and its annotation; docs/annotating.md describes each key.

    Manifest(classes={"liver": 1}, cases={"a": Entry(image="a.nii.gz", mask="a_seg.nii.gz", slices=[12, 40])})
    """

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

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """From JSON or YAML. Paths in the file are relative to its folder."""
        return cls.parse(read_document(Path(path)), Path(path))

    def save(self, path: Path | str, comment: str = "") -> None:
        """As JSON or YAML, by the ending, with paths relative to the file's folder. Only YAML keeps the comment."""
        path = Path(path)
        content = self.model_dump(mode="json", by_alias=True, exclude_defaults=True, context={"folder": path.parent})
        for case in content["cases"].values():
            if len(case["image"]) == 1:
                case["image"] = case["image"][0]
        write_document(path, {"version": VERSION} | content, comment)

    def to_dataset(self) -> Dataset:
        """Reads the tables, but no voxels."""
        from monai_semiweak.data.manifest.assemble import assemble

        return assemble(self)
