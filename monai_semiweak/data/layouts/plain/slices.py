"""Pictures that are the slices of one volume. They share a patient, or else a held-out score would leak."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from monai_semiweak.data.formats import list_images, split_ending
from monai_semiweak.data.formats.files import ending
from monai_semiweak.data.formats.folders import is_picture
from monai_semiweak.data.formats.images import read_file
from monai_semiweak.data.manifest import Entry
from monai_semiweak.errors import InputError

_NUMBERED = re.compile(r"(.*?)(\d+)(\D*)")
_SLICE = re.compile(r"(?i)(slice|frame|section|b-?scan|(?<![a-z])z)[-_ ]?$")
_SPLIT = re.compile(r"(?i)train(ing)?|val(id|idation)?|(un)?labell?ed|data|all")


def runs_of_slices(entries: dict[str, Entry], folder: Path, *, stated: bool) -> dict[str, list[str]]:
    """By volume, the cases that are its slices. `stated` says that there are volumes, and so needs no more sign."""
    runs: dict[tuple[Path, str, str], dict[int, str]] = defaultdict(dict)
    for name, entry in entries.items():
        image = entry.image[0]
        match = _NUMBERED.fullmatch(split_ending(image)[0])
        if match and len(entry.image) == 1 and is_picture(image):
            runs[image.parent, match[1], match[3]][int(match[2])] = name
    runs = {key: run for key, run in runs.items() if len(run) > 1}
    parents = {parent for parent, _, _ in runs}
    found = {}
    for (parent, prefix, _), run in runs.items():
        names = [run[number] for number in sorted(run)]
        own_folder = len(parents) > 1 and not any(map(_SPLIT.fullmatch, parent.relative_to(folder).parts[-1:]))
        unbroken = max(run) - min(run) < len(run)
        if _SLICE.search(prefix) or (unbroken and (stated or own_folder)):
            shapes = {read_file(entries[names[n]].image[0]).shape for n in (0, len(names) // 2, -1)}
            if len(shapes) == 1 and min(shapes)[2] == 1:
                volume = _SLICE.sub("", os.path.commonprefix(names).rstrip("0123456789")).strip("-_. ")
                found[volume or folder.name] = names
    return found


def as_volume(slices: Sequence[Entry]) -> Entry:
    """Its image and its mask are each a folder, or a name with * for the number."""
    if any(entry.markups or entry.structures for entry in slices):
        raise InputError(
            f"{slices[0].image[0].parent} has annotation that can only be read picture by picture. "
            "Give --spacing only the width and height of a pixel."
        )
    masks, scribbles = ([file for entry in slices if (file := getattr(entry, key))] for key in ("mask", "scribbles"))
    image = _stack([entry.image[0] for entry in slices])
    return Entry(
        image=[image],
        mask=_stack(masks) if masks else None,
        scribbles=_stack(scribbles) if scribbles else None,
    )


def _stack(files: Sequence[Path]) -> Path:
    if set(files) == set(list_images(files[0].parent)):
        return files[0].parent
    patterns = {
        file.with_name(re.sub(r"\d+(?=\D*$)", "*", split_ending(file)[0]) + _own_ending(file)) for file in files
    }
    if len(patterns) > 1:
        raise InputError(
            f"{files[0]} and the other slices of its volume differ in more than a number. Name them alike."
        )
    return min(patterns)


def _own_ending(file: Path) -> str:
    return file.name[-len(ending(file)) :]
