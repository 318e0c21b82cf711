"""BraTS as it is downloaded: a folder for each case, perhaps under HGG and LGG."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from monai_semiweak.data.formats import read_label_map, split_ending
from monai_semiweak.data.layouts.pairing import Problems, images_in, one_each
from monai_semiweak.data.manifest import Entry, Manifest
from monai_semiweak.errors import InputError

# In the Decathlon's order, with the endings used until 2021 and since 2023.
_CHANNELS = {"FLAIR": ("flair", "t2f"), "T1": ("t1", "t1n"), "T1c": ("t1ce", "t1c"), "T2": ("t2", "t2w")}
_ROLES = {word: role for role, words in (_CHANNELS | {"mask": ("seg", "segm")}).items() for word in words}
_MASKS_SAMPLED = 4


def read_brats(folder: Path) -> tuple[Manifest, Problems] | None:
    problems: Problems = {}
    cases = one_each(_claims(folder), problems)
    channels = [channel for channel in _CHANNELS if any(channel in files for files in cases.values())]
    if not channels:
        return None
    entries = {}
    for name, files in cases.items():
        if missing := [channel for channel in channels if channel not in files]:
            parent = next(iter(files.values())).parent
            problems[name] = f"{parent} lacks {', '.join(missing)}, which other cases have. Add it or remove the case."
        else:
            entries[name] = Entry(image=[files[channel] for channel in channels], mask=files.get("mask"))
    masks = [entry.mask for entry in entries.values() if entry.mask]
    return Manifest(classes=_classes(masks), channels=channels, cases=entries), problems


def _claims(folder: Path) -> Iterator[tuple[str, str, Path]]:
    graded = [child for child in sorted(folder.iterdir()) if child.name.upper() in ("HGG", "LGG") and child.is_dir()]
    for parent in graded or [folder]:
        for case in sorted(child for child in parent.iterdir() if not child.name.startswith(".")):
            for file in images_in(case):
                stem = split_ending(file)[0]
                role = _ROLES.get(re.split("[-_]", stem)[-1].lower())
                if role == "mask" or (role and stem.startswith(case.name)):
                    yield case.name, role, file


def _classes(masks: list[Path]) -> dict[str, int]:
    """Enhancing tumour is 4 until 2021 and 3 since. Copies get renumbered and renamed, so a few masks decide."""
    seen: set[int] = set()
    for mask in masks[:_MASKS_SAMPLED]:
        with suppress(InputError):  # the check reports it, with the rest
            voxels = read_label_map(mask).voxels
            seen.update(np.unique(voxels[voxels > 2]).tolist())
    classes = {"background": 0, "necrosis": 1, "edema": 2}
    if {3, 4} <= seen:
        return classes | {"enhancing": 3, "resection_cavity": 4}
    newer = 3 in seen or (4 not in seen and any("-seg" in mask.name for mask in masks))
    return classes | {"enhancing": 3 if newer else 4}
