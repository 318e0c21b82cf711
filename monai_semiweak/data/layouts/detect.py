from __future__ import annotations

import shlex
from dataclasses import replace
from pathlib import Path

from monai_semiweak.data.dataset import Dataset
from monai_semiweak.data.layouts.brats import read_brats
from monai_semiweak.data.layouts.dataset_json import read_dataset_json
from monai_semiweak.data.layouts.listing import MANIFEST_NAMES
from monai_semiweak.data.layouts.openorganelle import cells_in, read_openorganelle
from monai_semiweak.data.layouts.pairing import Problems
from monai_semiweak.data.layouts.retouch import read_retouch, vendors_in
from monai_semiweak.data.layouts.unused import unused_files
from monai_semiweak.data.manifest import Manifest
from monai_semiweak.data.manifest.assemble import assemble
from monai_semiweak.data.manifest.predictions import folders_near
from monai_semiweak.errors import InputError


def open_dataset(path: Path | str) -> Dataset:
    """A manifest, or a folder with one, with a dataset.json, or as BraTS, RETOUCH or OpenOrganelle is downloaded.

    What is wrong with single cases is raised when they load, so that `check_dataset` reports it all together.
    """
    path = Path(path)
    if found := find_layout(path):
        nearby = folders_near(path if path.is_dir() else path.parent)
        return replace(assemble(*found, nearby), unused=tuple(unused_files(found[0], path, nearby)))
    if crops := read_openorganelle(path):
        return crops
    raise InputError(
        f"{path} holds no manifest.yaml and no dataset.json, and is not in BraTS's, RETOUCH's or OpenOrganelle's "
        f"layout. To list its scans and masks in a manifest, run: semiweak draft {shlex.quote(str(path))}"
    )


def parts_of(path: Path) -> dict[str, Path]:
    """The folders of a download's vendors or cells, by their names in lower case. The thesis's main one is first."""
    return vendors_in(path) or cells_in(path)


def find_layout(path: Path) -> tuple[Manifest, Problems] | None:
    """None for a plain folder. A manifest comes before a dataset.json beside it."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_dir():
        return (Manifest.load(file), {}) if (file := manifest_in(path)) else own_layout(path)
    if path.name == "dataset.json":
        return read_dataset_json(path)
    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        raise InputError(f"{path} is not a manifest, which ends in .yaml or .json. Give one, or the dataset's folder.")
    return Manifest.load(path), {}


def own_layout(folder: Path) -> tuple[Manifest, Problems] | None:
    """What the folder is without a manifest."""
    if (folder / "dataset.json").is_file():
        return read_dataset_json(folder / "dataset.json")
    return read_brats(folder) or read_retouch(folder)


def manifest_in(folder: Path) -> Path | None:
    manifests = [folder / name for name in MANIFEST_NAMES if (folder / name).is_file()]
    if len(manifests) > 1:
        raise InputError(f"{folder} holds both {manifests[0].name} and {manifests[1].name}. Name the one to use.")
    return manifests[0] if manifests else None
