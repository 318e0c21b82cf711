"""MONAI Label's folder datastore, made to keep its files to itself and never to replace or remove a scan."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np
from monailabel.datastore.local import LocalDatastore

from monai_semiweak.data.formats import is_segmentation, read_scan, split_ending
from monai_semiweak.data.formats.grids import viewer_affine
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError
from monai_semiweak.label.workspace import Workspace

# Slicer fetches a scan as one file.
ENDINGS = (".nii.gz", ".nii", ".nrrd", ".mha", ".png", ".jpg", ".tif")
INDEX = "datastore.json"


class Studies(LocalDatastore):
    def __init__(self, folder: Path, workspace: Workspace) -> None:
        self.folder, self.workspace = folder, workspace
        patterns = [f"*{ending}" for ending in ENDINGS]
        super().__init__(str(workspace.root), str(folder), datastore_config=INDEX, extensions=patterns)

    def images(self) -> dict[str, Path]:
        """Every scan that is in the folder now."""
        self.refresh()
        return {case: Path(self.get_image_uri(case)) for case in self.list_images()}

    def image(self, case: str) -> Path:
        if case not in self.list_images():
            self.refresh()
        if not (path := self.get_image_uri(case)):
            raise InputError(f"There is no scan called {case!r}.")
        return Path(path)

    def add_image(self, image_id: str, image_filename: str, image_info: dict[str, Any]) -> str:
        upload = Path(image_filename)
        _check_name(image_id)
        if split_ending(upload)[1] not in ENDINGS:
            raise InputError(f"A scan must end in one of {', '.join(ENDINGS)}.")
        scan = read_scan([upload])
        # Some file systems ignore letter case.
        taken = {case.casefold(): path for case, path in self.images().items()}.get(image_id.casefold())
        if not taken:
            return super().add_image(image_id, image_filename, image_info)
        if image_id not in self.list_images() or not _same_scan(read_scan([taken]), scan):
            raise InputError(f"Another scan is already called {image_id!r}. Rename this one.")
        return image_id

    def remove_image(self, image_id: str) -> None:
        raise InputError(f"The server removes no scan. Move it out of {self.folder} yourself.")

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        """Only the tag `final` is annotation. Others, such as a batch of predictions, are merely stored."""
        image = self.image(image_id)
        if label_tag.casefold() != "final":
            _check_name(label_tag)
            return super().save_label(image_id, label_filename, label_tag, label_info)
        self.workspace.submit(image_id, image, Path(label_filename), label_info)
        self.refresh()
        return image_id

    def _list_files(self, path: str, patterns: list[str]) -> dict[str, str]:
        names = (name for name in super()._list_files(path, patterns) if not name.startswith("."))
        scans = self.folder.samefile(path)
        return {name: name for name in names if not (scans and is_segmentation(Path(path, name)))}


def _check_name(name: str) -> None:
    """It becomes a file's name."""
    if not name or name.startswith(".") or re.search(r'[\\/:*?"<>|\x00-\x1f]', name):
        raise InputError(f"The name {name!r} cannot be a file's. Leave out a first dot, and any of \\ / : * ? \" < > |")


def _same_scan(one: Scan, other: Scan) -> bool:
    """Slicer uploads again a scan that was opened from the folder by hand, and writes it its own way."""
    return (
        one.voxels.shape == other.voxels.shape
        and np.allclose(viewer_affine(one), viewer_affine(other), atol=1e-3)
        and np.allclose(one.voxels, other.voxels)
    )
