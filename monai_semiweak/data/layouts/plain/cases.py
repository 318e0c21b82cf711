"""From the files of a plain folder to cases."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from monai_semiweak.data.formats import split_ending
from monai_semiweak.data.layouts.listing import Listing
from monai_semiweak.data.layouts.plain.answers import Answers, items_of
from monai_semiweak.data.layouts.plain.cines import as_frames, count_frames, first_frame
from monai_semiweak.data.layouts.plain.pairing import Group, Key, name_of, pair_files
from monai_semiweak.data.layouts.plain.slices import as_volume, runs_of_slices
from monai_semiweak.data.manifest import Entry, Manifest
from monai_semiweak.data.manifest.assemble import patient_named, patient_of
from monai_semiweak.data.manifest.document import read_document
from monai_semiweak.errors import InputError
from monai_semiweak.log import counted

_VALIDATION = re.compile(r"(images|labels)val|val(id|idation)?([-_ ].*)?|.*[-_ ]val", re.IGNORECASE)
_FEW = 4  # scans in a folder that is one person's


@dataclass
class Found:
    """`orphans` are label files with no image. `sliced` are the cases that are slices of a volume."""

    entries: dict[str, Entry]
    validation: list[str] = field(default_factory=list)
    coco: list[Path] = field(default_factory=list)
    orphans: list[Path] = field(default_factory=list)
    sliced: set[str] = field(default_factory=set)


def find_cases(listing: Listing, folder: Path, answers: Answers, known: Manifest | None, notes: list[str]) -> Found:
    contents = {file: _keys_in(file) for file in listing.documents}
    markups = [file for file, keys in contents.items() if keys & {"markups", "shapes"}]
    classes = [item.partition("=")[0] for item in items_of(answers.classes)] + list(known.classes if known else ())
    groups, orphans = pair_files(listing.images, markups, folder, classes)
    names = {key: name_of(key, group.files["image"]) or folder.name for key, group in groups.items()}
    problems = [problem for key, group in groups.items() for problem in _rivals(names[key], group)]
    problems += [f"two folders give the case name {name}" for name, n in Counter(names.values()).items() if n > 1]
    if problems:
        raise unpaired(problems, orphans)
    in_folder = Counter(key[:-1] for key in groups)
    entries = {names[key]: _entry(group, _patient(key, names[key], in_folder)) for key, group in groups.items()}
    found = Found(
        entries, orphans=orphans, coco=[f for f, keys in contents.items() if {"images", "annotations"} <= keys]
    )

    numbered = {names[key]: {n: files[0] for n, files in group.frames.items()} for key, group in groups.items()}
    cines = count_frames(entries, numbered, len(known.channels) if known else None)
    found.orphans += [file for name, masks in numbered.items() if name not in cines for file in masks.values()]
    if cines:
        first = first_frame([numbered[name] for name in cines], answers)
        for name, count in cines.items():
            entries |= as_frames(name, entries.pop(name), count, numbered[name], first)
        notes.append(f"{counted(len(cines), 'scan')} with frames in time: each annotated frame is a case of its own.")
    _join_slices(found, folder, answers.millimetres or (known.spacing if known else None), notes)
    found.entries = dict(sorted(entries.items()))
    found.validation = [
        name
        for name, entry in found.entries.items()
        if entry.label_files() and any(map(_VALIDATION.fullmatch, entry.image[0].relative_to(folder).parts[:-1]))
    ]
    return found


def unpaired(problems: list[str], orphans: list[Path]) -> InputError:
    return InputError(
        "\n".join(
            f"- {problem}" for problem in [*(f"{file} has no image of the same name" for file in orphans), *problems]
        )
        + "\nName each label after its image, as in images/a.nii.gz and labels/a.nii.gz, or a.png and a_mask.png."
    )


def _keys_in(document: Path) -> set[str]:
    if document.suffix.lower() == ".fcsv":
        return {"markups"}
    with suppress(InputError):  # it is named as passed over
        return set(read_document(document))
    return set()


def _rivals(name: str, group: Group) -> Iterator[str]:
    images, masks = group.files["image"], group.files["mask"]
    stems = {split_ending(image)[0] for image in images}
    channels = len(stems) == len(images) and all(re.search(r"_000\d$", stem) for stem in stems)
    whole_and_parts = masks + [files[0] for files in group.structures.values()][:1]
    claims = [] if channels else images, whole_and_parts, group.files["scribbles"]
    for rivals in (*claims, *group.structures.values(), *group.frames.values()):
        if len(rivals) > 1:
            yield f"{' and '.join(map(str, rivals))} claim the same case, {name}"


def _entry(group: Group, patient: str | None) -> Entry:
    single = {role: files[0] for role in ("mask", "scribbles") if (files := group.files[role])}
    structures = {name: files[0] for name, files in group.structures.items()}
    several = {role: sorted(group.files[role]) for role in ("image", "markups")}
    return Entry.model_validate(single | several | {"structures": structures, "patient": patient})


def _patient(key: Key, name: str, in_folder: Counter[Key]) -> str | None:
    """A few scans in a numbered folder are taken for one person's."""
    folder = "_".join(key[:-1])
    shared = len(in_folder) > 1 and 1 < in_folder[key[:-1]] <= _FEW and re.search(r"\d", folder)
    return folder if shared and patient_named(name) == name else None


def _join_slices(found: Found, folder: Path, spacing: list[float] | None, notes: list[str]) -> None:
    volumes = spacing is not None and len(spacing) == 3
    runs = runs_of_slices(found.entries, folder, stated=volumes)
    for volume, names in runs.items():
        if volumes:
            found.entries[volume] = as_volume([found.entries.pop(name) for name in names])
        else:
            found.sliced.update(names)
            for name in names:
                found.entries[name].patient = patient_of(volume)
    if runs and not volumes:
        notes.append(
            f"{counted(len(found.sliced), 'picture')} seem to be the slices of {counted(len(runs), 'volume')}, so each "
            "volume counts as one patient. To use them in 3D, draft anew with the size of a voxel in millimetres, as "
            "in --spacing 0.5,0.5,2."
        )
