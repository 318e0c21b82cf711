"""The scans to segment in a dataset's folder, without the masks that lie beside them."""

from __future__ import annotations

import re
from pathlib import Path

from monai_semiweak.data.formats import find_scans, list_images
from monai_semiweak.data.formats.folders import is_stack
from monai_semiweak.data.formats.grouping import group_cases
from monai_semiweak.data.layouts.brats import brats_cases
from monai_semiweak.data.layouts.corrected import is_marked
from monai_semiweak.data.layouts.dataset_json import read_dataset_json
from monai_semiweak.data.layouts.detect import manifest_in
from monai_semiweak.data.layouts.listing import Listing, abridged, plain, role_and_key, short
from monai_semiweak.data.layouts.pairing import Problems, one_each
from monai_semiweak.data.layouts.retouch import volumes_in
from monai_semiweak.data.layouts.unused import files_of
from monai_semiweak.data.manifest import Manifest
from monai_semiweak.data.manifest.assemble import cine_of
from monai_semiweak.errors import InputError
from monai_semiweak.log import counted, logger

Scans = dict[str, tuple[Path, ...]]


def scans_in(path: Path, num_channels: int) -> Scans:
    """What `find_scans` gives, and also the cases of a manifest, of a dataset.json, of RETOUCH and of BraTS."""
    problems: Problems = {}
    if file := _manifest_at(path):
        return _listed(Manifest.load(file), plain(path), num_channels)
    if volumes := volumes_in(path):
        cases = one_each(((file.parent.name, "image", file) for file in volumes), problems)
        scans = {name: tuple(files.values()) for name, files in cases.items()}
    elif path.is_dir() and (entries := brats_cases(path, problems)[0]):
        scans = {name: tuple(entry.image) for name, entry in entries.items()}
    elif (path / "dataset.json").is_file() and not list_images(path):
        listed, problems = read_dataset_json(path / "dataset.json")
        scans = {name: tuple(entry.image) for name, entry in listed.cases.items()}
        if (path / "imagesTs").is_dir():
            logger.info(f"These are the training scans. For the test scans, give {path / 'imagesTs'}.")
    else:
        return _without_masks(find_scans(path, num_channels))
    if problems:
        raise InputError("\n".join(problems.values()))
    return scans


def spacing_in(path: Path) -> list[float] | None:
    """What a manifest gives for its pictures."""
    return Manifest.load(file).spacing if (file := _manifest_at(path)) else None


def _manifest_at(path: Path) -> Path | None:
    return manifest_in(path) if path.is_dir() else path if path.suffix.lower() in (".yaml", ".yml", ".json") else None


def _listed(manifest: Manifest, path: Path, num_channels: int) -> Scans:
    """Scans that lie directly in the folder need not have been drafted."""
    folder, used = path if path.is_dir() else path.parent, files_of(manifest)
    listed = Listing().add(path, without=set(map(plain, manifest.left_out))).images if path.is_dir() else []
    new = [file for file in listed if _is_new_scan(file, folder, used)]
    scans = group_cases((file for file in new if file.parent == folder), num_channels, lambda file: False)
    by_files = {tuple(map(plain, entry.image)): (name, entry) for name, entry in manifest.cases.items()}
    for files, (name, entry) in by_files.items():
        if files[0].parent == folder and len(files) == 1 and not is_stack(files[0]):
            [name] = group_cases(files, num_channels, lambda file: False)  # as without a manifest
        elif entry.frame is not None:
            name = cine_of(name)
        if scans.setdefault(name := re.sub(r"[/\\]", "_", name), files) != files:
            raise InputError(f"Both {scans[name][0]} and {files[0]} claim the case {name!r}. Rename one.")
    if deeper := [short(file, folder) for file in new if file.parent != folder]:
        logger.warning(f"Not segmented, as semiweak draft --update has not taken them in: {abridged(deeper)}")
    return dict(sorted(scans.items()))


def _is_new_scan(file: Path, folder: Path, used: set[Path]) -> bool:
    return file not in used and role_and_key(file, folder)[0] == "image" and not is_marked(file)


def _without_masks(scans: Scans) -> Scans:
    """a_mask is one if a lies beside it."""
    roles = {name: role_and_key(files[0], files[0].parent) for name, files in scans.items()}
    images = {key for role, key in roles.values() if role == "image"}
    masks = [name for name, (role, key) in roles.items() if role != "image" and key in images]
    if masks:
        logger.info(f"Passed over {counted(len(masks), 'mask')}: {abridged(masks)}")
    return {name: files for name, files in scans.items() if name not in masks}
