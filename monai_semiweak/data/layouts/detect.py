from __future__ import annotations

import shlex
from pathlib import Path

from monai_semiweak.data.dataset import Dataset
from monai_semiweak.data.layouts.brats import read_brats
from monai_semiweak.data.layouts.dataset_json import read_dataset_json
from monai_semiweak.data.layouts.pairing import Problems
from monai_semiweak.data.manifest import Manifest
from monai_semiweak.data.manifest.assemble import assemble
from monai_semiweak.errors import InputError

MANIFEST_NAMES = ("manifest.yaml", "manifest.yml", "manifest.json")


def open_dataset(path: Path | str) -> Dataset:
    """A manifest, or a folder with one, with a dataset.json or in BraTS's layout.

    What is wrong with single cases is raised when they load, so that `check_dataset` reports it all together.
    """
    path = Path(path)
    found = find_layout(path)
    if found is None:
        raise InputError(
            f"{path} holds no manifest.yaml and no dataset.json, and is not in BraTS's layout. "
            f"To draft a manifest from its images and labels, run: semiweak draft {shlex.quote(str(path))}"
        )
    return assemble(*found)


def find_layout(path: Path) -> tuple[Manifest, Problems] | None:
    """None for a plain folder. A manifest comes before a dataset.json beside it."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_dir():
        manifests = [path / name for name in MANIFEST_NAMES if (path / name).is_file()]
        if len(manifests) > 1:
            raise InputError(f"{path} holds both {manifests[0].name} and {manifests[1].name}. Name the one to use.")
        if not manifests and not (path / "dataset.json").is_file():
            return read_brats(path)
        path = manifests[0] if manifests else path / "dataset.json"
    if path.name == "dataset.json":
        return read_dataset_json(path)
    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        raise InputError(f"{path} is not a manifest, which ends in .yaml or .json. Give one, or the dataset's folder.")
    return Manifest.load(path), {}
