"""BraTS as it is downloaded: a folder for each case, perhaps under HGG and LGG."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from tqdm import tqdm

from monai_semiweak.data.formats import read_label_map, split_ending
from monai_semiweak.data.layouts.pairing import Problems, images_in, one_each
from monai_semiweak.data.manifest import Entry, Manifest
from monai_semiweak.errors import InputError

# In the Decathlon's order, with the endings used until 2021 and since 2023.
_CHANNELS = {"FLAIR": ("flair", "t2f"), "T1": ("t1", "t1n"), "T1c": ("t1ce", "t1c"), "T2": ("t2", "t2w")}
_ROLES = {word: role for role, words in (_CHANNELS | {"mask": ("seg", "segm", "gtv")}).items() for word in words}
_MASKS_SAMPLED = 4
_CHILDREN = {"background": 0, "enhancing": 1, "non_enhancing": 2, "cyst": 3, "edema": 4}


def read_brats(folder: Path) -> tuple[Manifest, Problems] | None:
    problems: Problems = {}
    entries, channels = brats_cases(folder, problems)
    if not channels:
        return None
    masks = [entry.mask for entry in entries.values() if entry.mask]
    return Manifest(classes=_classes(masks, folder), channels=channels, cases=entries), problems


def brats_cases(folder: Path, problems: Problems) -> tuple[dict[str, Entry], list[str]]:
    """The cases and their channels, of which a folder in another layout has none."""
    cases = one_each(_claims(folder), problems)
    channels = [channel for channel in _CHANNELS if any(channel in files for files in cases.values())]
    entries = {}
    for name, files in cases.items() if channels else ():
        if missing := [channel for channel in channels if channel not in files]:
            parent = next(iter(files.values())).parent
            problems[name] = f"{parent} lacks {', '.join(missing)}, which other cases have. Add it or remove the case."
        else:
            entries[name] = Entry(image=[files[channel] for channel in channels], mask=files.get("mask"))
    return entries, channels


def _claims(folder: Path) -> Iterator[tuple[str, str, Path]]:
    graded = [child for child in sorted(folder.iterdir()) if child.name.upper() in ("HGG", "LGG") and child.is_dir()]
    for parent in graded or [folder]:
        for case in sorted(child for child in parent.iterdir() if not child.name.startswith(".")):
            for file in images_in(case):
                stem = split_ending(file)[0]
                role = _ROLES.get(re.split("[-_]", stem)[-1].lower())
                if role == "mask" or (role and stem.startswith(case.name)):
                    yield case.name, role, file


def _classes(masks: list[Path], folder: Path) -> dict[str, int]:
    """Each year and challenge numbers them anew. Copies get renumbered and renamed, so the masks decide if they can."""
    names = " ".join(mask.name.lower() for mask in masks)
    if "gtv.nii" in names:
        return {"background": 0, "tumour": 1}
    children, since_2023 = "-ped-" in names, "-seg" in names
    if children and "2023" not in folder.resolve().name:
        return _CHILDREN
    classes = {"background": 0, "necrosis": 1, "edema": 2}
    after_surgery = re.search(r"-gli-\d+-1\d\d-seg", names)
    # Many scans after surgery show no cavity, so under the newer names any mask may be the first that does.
    seen = {3, 4} if after_surgery else _high_values(masks if since_2023 else masks[:_MASKS_SAMPLED])
    if children and 4 in seen:
        return _CHILDREN
    if {3, 4} <= seen:
        return classes | {"enhancing": 3, "resection_cavity": 4}
    return classes | {"enhancing": 3 if 3 in seen or (4 not in seen and since_2023) else 4}


def _high_values(masks: list[Path]) -> set[int]:
    seen: set[int] = set()
    for mask in tqdm(masks, "Reading masks", leave=False, delay=2, disable=None):
        with suppress(InputError):  # the check reports it, with the rest
            voxels = read_label_map(mask).voxels.ravel("K")
            seen.update(np.unique(voxels[voxels > 2]).tolist())
        if {3, 4} <= seen:
            break
    return seen
