"""Drafting a manifest from a plain folder of images and labels, for its owner to confirm."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from monai_semiweak.data.formats import (
    is_image,
    is_segmentation,
    list_images,
    read_label_map,
    read_scan,
    segment_names,
    split_ending,
)
from monai_semiweak.data.formats.files import PICTURES
from monai_semiweak.data.layouts import find_layout
from monai_semiweak.data.manifest import Entry, Manifest
from monai_semiweak.errors import InputError
from monai_semiweak.log import counted

Found = dict[tuple[str, ...], dict[str, list[Path]]]  # files by case and role
MAX_CLASSES = 255
MAX_CHANNELS = 8
_LABEL = r"labels?|labelmaps?|masks?|segs?|segm|segmentations?|gt|ground[-_ ]?truths?|annotations?"
_ROLES = {"scribbles": r"scribbles?", "mask": _LABEL, "image": r"images?|imgs?|volumes?|scans?"}
_HELD_OUT = re.compile(r"(images|labels)ts|test(s|ing)?([-_ ].*)?|.*[-_ ]test|pred(s|ictions?)?", re.IGNORECASE)
_VALIDATION = re.compile(r"(images|labels)val|val(id|idation)?([-_ ].*)?|.*[-_ ]val", re.IGNORECASE)


@dataclass(frozen=True)
class Draft:
    """`notes` are the guesses and omissions that need a person's eye."""

    manifest: Manifest
    notes: list[str]


def draft_manifest(folder: Path) -> Draft:
    if known := find_layout(folder):
        manifest, problems = known
        if problems:
            raise InputError("\n".join(f"- {name}: {problem}" for name, problem in problems.items()))
        return Draft(manifest, [f"Took {counted(len(manifest.cases), 'case')} from the folder's own layout."])
    notes: list[str] = []
    cases = _pair(folder.absolute(), notes)
    entries = {name: Entry.model_validate(files) for name, files in cases.items()}
    labelled = [entry for entry in entries.values() if entry.mask or entry.scribbles]
    notes.insert(0, f"Found {counted(len(entries), 'image')}, {len(labelled)} with a label. See that they pair up.")
    validation = [
        name
        for name, entry in entries.items()
        if entry.mask and any(map(_VALIDATION.fullmatch, entry.image[0].relative_to(folder.absolute()).parts[:-1]))
    ]
    count = len(read_scan(next(iter(entries.values())).image).voxels)
    channels = [f"channel_{number}" for number in range(count)] if count > 1 else ["image"]
    classes, unannotated = _classes(
        [file for entry in labelled for file in (entry.mask, entry.scribbles) if file], notes
    )
    notes.append("If several cases show one person, give each of them the same patient.")
    if any(entry.scribbles for entry in labelled):
        notes.append("If the scribbles mark background with a value, move it from classes to scribble_background.")
    settings = {"classes": classes, "channels": channels, "unannotated": unannotated or None}
    return Draft(Manifest.model_validate(settings | {"validation": validation, "cases": entries}), notes)


def _pair(folder: Path, notes: list[str]) -> dict[str, dict[str, Path | list[Path]]]:
    """Files belong together if their paths agree, apart from words such as image, label and mask."""
    found: Found = defaultdict(lambda: defaultdict(list))
    for file in _walk(folder, notes):
        role, key = _role_and_key(file, folder)
        found[key][role].append(file)
    _join_channels(found)
    problems = []
    for key in [key for key, files in found.items() if not files["image"]]:
        # A file called only "segmentation" belongs to the one image in its folder.
        beside = [other for other in found if other[:-1] == key and found[other]["image"]]
        if len(beside) == 1:
            for role, paths in found.pop(key).items():
                found[beside[0]][role] += paths
    cases: dict[str, dict[str, Path | list[Path]]] = {}
    for key, files in sorted(found.items()):
        name, images = "_".join(key) or folder.name, files.pop("image")
        stems = {split_ending(image)[0] for image in images}
        if name.isdigit() and len(stems) == 1 and name in min(stems):  # scan7 says more than 7
            name = min(stems)
        channels = len(stems) == len(images) and all(re.search(r"_000\d$", stem) for stem in stems)
        if not images:
            problems += [f"{file} has no image of the same name" for role in files.values() for file in role]
        for rivals in (*files.values(), [] if channels else images):
            if len(rivals) > 1:
                problems.append(f"{' and '.join(map(str, rivals))} claim the same case, {name}")
        if name in cases:
            problems.append(f"two folders give the case name {name}")
        cases[name] = {"image": images, **{role: paths[0] for role, paths in files.items() if paths}}
    if problems or not cases:
        raise InputError(
            "\n".join(f"- {problem}" for problem in problems or [f"{folder} holds no images"])
            + "\nName each label after its image, as in images/a.nii.gz and labels/a.nii.gz, or a.png and a_mask.png."
        )
    return cases


def _walk(folder: Path, notes: list[str], depth: int = 0) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX")):
            continue
        if path.is_dir() and _HELD_OUT.fullmatch(path.name):
            notes.append(f"Left out {path.name}/, which looks like test data or predictions.")
        elif is_image(path):
            yield path
            if path.is_dir():  # a DICOM series, perhaps with its segmentation
                yield from filter(is_segmentation, list_images(path))
        elif path.is_dir() and depth < 6:
            yield from _walk(path, notes, depth + 1)
        elif path.name.lower().endswith((".csv", ".json")):
            notes.append(f"{path.name} is not used. If it holds annotation, name it under tables or markups.")


def _role_and_key(file: Path, folder: Path) -> tuple[str, tuple[str, ...]]:
    roles, key = {"mask"} if is_segmentation(file) else set(), []
    *folders, _ = file.relative_to(folder).parts
    for part in (*folders, split_ending(file)[0]):
        for role, words in _ROLES.items():
            part, count = re.subn(rf"(?i)(?:^|[-_. ])(?:{words})(?:tr|val)?(?![a-z])", "", part)
            roles |= {role} if count else set()
        key.append(part.strip("-_. "))
    role = next((role for role in _ROLES if role in roles), "image")
    return role, tuple(filter(None, key))


def _join_channels(found: Found) -> None:
    """`a_0000` and `a_0001` are channels of `a`, unless their own labels or a long count show them to be cases."""
    groups = defaultdict(list)
    for key in found:
        if match := re.fullmatch(r"(.+)_\d{4}", "".join(key[-1:])):
            groups[(*key[:-1], match[1])].append(key)
    for case, keys in groups.items():
        counted_from_0 = [key[-1][-4:] for key in keys] == [f"{n:04}" for n in range(min(len(keys), MAX_CHANNELS))]
        if counted_from_0 and all(found[key].keys() == {"image"} for key in keys):
            found[case]["image"] += [file for key in keys for file in found.pop(key)["image"]]


def _classes(labels: list[Path], notes: list[str]) -> tuple[dict[str, int], list[int]]:
    """The classes that the labels hold, and the values that seem to mean unannotated."""
    names: dict[str, str] = {}
    values: set[int] = set()
    for file in labels:
        if segments := segment_names(file):
            names |= {name.casefold(): name for name in segments if name.casefold() not in names}
            continue
        voxels = read_label_map(file).voxels
        values.update(np.unique(voxels[voxels != 0]).tolist())
        if len(values) > MAX_CLASSES:
            hint = " Save masks as PNG, without smoothing." if split_ending(file)[1] in PICTURES else ""
            raise InputError(f"{file} is named like a label, but labels hold over {MAX_CLASSES} values.{hint}")
    names.pop("background", None)
    # 255 is a class in a binary mask and among shades of grey, but not far above a few small numbers.
    far_above = 0 < max(values - {255}, default=0) < 32
    unannotated = sorted(value for value in values if value < 0 or (value == 255 and far_above))
    if unannotated:
        notes.append(f"Took {unannotated} for 'not annotated'. If that is a structure, move it to classes.")
    classes = {"background": 0} | {f"class_{value}": value for value in sorted(values - set(unannotated))}
    classes |= {name: value for value, name in enumerate(names.values(), max(classes.values()) + 1)}
    if values:
        notes.append("Give the classes their names. Move a value that means 'not annotated' to unannotated: [value].")
    if labels:
        notes.append("If the masks were only drawn on some slices, add slices: painted, or list each case's slices.")
    if len(classes) == 1:
        notes.append("No label shows a class. Name yours under classes, and add annotation.")
        classes["structure"] = 1
    return classes, unannotated
