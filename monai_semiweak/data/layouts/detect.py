from __future__ import annotations

import shlex
from pathlib import Path

from monai_semiweak.data.dataset import Dataset
from monai_semiweak.data.formats import find_scans
from monai_semiweak.data.layouts.brats import read_brats
from monai_semiweak.data.layouts.dataset_json import read_dataset_json
from monai_semiweak.data.layouts.openorganelle import cells_in, read_openorganelle
from monai_semiweak.data.layouts.pairing import Problems, one_each
from monai_semiweak.data.layouts.retouch import read_retouch, vendors_in, volumes_in
from monai_semiweak.data.manifest import Manifest
from monai_semiweak.data.manifest.assemble import assemble
from monai_semiweak.errors import InputError

MANIFEST_NAMES = ("manifest.yaml", "manifest.yml", "manifest.json")


def open_dataset(path: Path | str) -> Dataset:
    """A manifest, or a folder with one, with a dataset.json, or as BraTS, RETOUCH or OpenOrganelle is downloaded.

    What is wrong with single cases is raised when they load, so that `check_dataset` reports it all together.
    """
    path = Path(path)
    if found := find_layout(path):
        return assemble(*found)
    if crops := read_openorganelle(path):
        return crops
    raise InputError(
        f"{path} holds no manifest.yaml and no dataset.json, and is not in BraTS's, RETOUCH's or OpenOrganelle's "
        f"layout. To draft a manifest from its images and labels, run: semiweak draft {shlex.quote(str(path))}"
    )


def parts_of(path: Path) -> dict[str, Path]:
    """The folders of a download's vendors or cells, by their names in lower case. The thesis's main one is first."""
    return vendors_in(path) or cells_in(path)


def scans_in(path: Path, num_channels: int) -> dict[str, tuple[Path, ...]]:
    """What `find_scans` gives, also where each case has a folder of its own, as in RETOUCH and BraTS."""
    if volumes := volumes_in(path):
        problems: Problems = {}
        cases = one_each(((file.parent.name, "image", file) for file in volumes), problems)
        scans = {name: tuple(files.values()) for name, files in cases.items()}
    elif path.is_dir() and (found := read_brats(path)):
        scans, problems = {name: tuple(entry.image) for name, entry in found[0].cases.items()}, found[1]
    else:
        return find_scans(path, num_channels)
    if problems:
        raise InputError("\n".join(problems.values()))
    return scans


def find_layout(path: Path) -> tuple[Manifest, Problems] | None:
    """None for a plain folder. A manifest comes before a dataset.json beside it."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_dir():
        manifests = [path / name for name in MANIFEST_NAMES if (path / name).is_file()]
        if len(manifests) > 1:
            raise InputError(f"{path} holds both {manifests[0].name} and {manifests[1].name}. Name the one to use.")
        if not manifests and not (path / "dataset.json").is_file():
            return read_brats(path) or read_retouch(path)
        path = manifests[0] if manifests else path / "dataset.json"
    if path.name == "dataset.json":
        return read_dataset_json(path)
    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        raise InputError(f"{path} is not a manifest, which ends in .yaml or .json. Give one, or the dataset's folder.")
    return Manifest.load(path), {}
