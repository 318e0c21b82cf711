from pathlib import Path
from typing import Any, Self

from monai_semiweak.data.dataset import Dataset
from monai_semiweak.data.manifest.assemble import assemble
from monai_semiweak.data.manifest.document import read_document, write_document
from monai_semiweak.data.manifest.schema import Schema


class Manifest(Schema):
    """A dataset and its annotation; docs/annotating.md describes each key.

    Manifest(classes={"liver": 1}, cases={"a": Entry(image="a.nii.gz", mask="a_seg.nii.gz", slices=[12, 40])})
    """

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """From JSON or YAML. Paths in the file are relative to its folder."""
        return cls.parse(read_document(Path(path)), Path(path))

    def save(self, path: Path | str, comment: str = "") -> None:
        """As JSON or YAML, by the ending, with paths relative to the file's folder. Only YAML keeps the comment."""
        write_document(Path(path), self.content(Path(path).parent), comment)

    def content(self, folder: Path) -> dict[str, Any]:
        """As a file in `folder` holds it, with everything in its shortest form."""
        content = self.model_dump(mode="json", by_alias=True, exclude_defaults=True, context={"folder": folder})
        for case in content["cases"].values():
            if len(case["image"]) == 1:
                case["image"] = case["image"][0]
            for key in case.keys() & {"corrections", "markups"}:
                case[key] = [item if len(item) > 1 else item["file"] for item in case[key]]
        return {"version": self.version} | content

    def to_dataset(self) -> Dataset:
        """Reads the tables, but no voxels."""
        return assemble(self)
