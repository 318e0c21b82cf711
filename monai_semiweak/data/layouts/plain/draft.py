"""Drafting a manifest, or adding to one what is new in its folder."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from monai_semiweak.atomic import write_text
from monai_semiweak.data.formats import is_image
from monai_semiweak.data.formats.images import is_grey, read_scan
from monai_semiweak.data.layouts.detect import own_layout
from monai_semiweak.data.layouts.listing import Listing, abridged, plain, short
from monai_semiweak.data.layouts.plain.answers import Answers
from monai_semiweak.data.layouts.plain.cases import Found, find_cases, unpaired
from monai_semiweak.data.layouts.plain.corrections import Corrections
from monai_semiweak.data.layouts.plain.merging import merge, parts_of
from monai_semiweak.data.layouts.plain.settings import settle
from monai_semiweak.data.layouts.unused import files_of, unused_files
from monai_semiweak.data.manifest import Entry, Manifest
from monai_semiweak.data.manifest.document import edit_document
from monai_semiweak.data.manifest.schema import VERSION
from monai_semiweak.errors import InputError
from monai_semiweak.log import counted

_COMMENT = (
    "Written by semiweak draft. You may edit it: semiweak draft --update keeps your changes.\n"
    "Paths are relative to this file. docs/annotating.md describes each key."
)
_RECORD_VERSION = 1
_SAMPLED = 8


@dataclass
class Draft:
    """`notes` say what was found and assumed. `lacking` are the options without which it cannot be trained on."""

    file: Path
    manifest: Manifest
    before: Manifest | None
    notes: list[str] = field(default_factory=list)
    lacking: list[str] = field(default_factory=list)

    def save(self) -> None:
        # Edits in place skip the model's checks.
        Manifest.parse(after := self.manifest.content(self.file.parent), self.file)
        if self.before:
            edit_document(self.file, self.before.content(self.file.parent), after)
        else:
            self.manifest.save(self.file, _COMMENT)
        files = sorted(short(file, self.file.parent) for file in files_of(self.manifest))
        write_text(_record(self.file), json.dumps({"version": _RECORD_VERSION, "files": files}))


def draft_manifest(folder: Path, file: Path, answers: Answers) -> Draft:
    """The manifest `file` with what is new in `folder`, or a first one if it does not exist. Nothing is written."""
    folder, file = plain(folder), plain(file)
    if is_image(folder):
        raise InputError(f"{folder} is one DICOM series. Give the folder above it, with a folder for each series.")
    before = Manifest.load(file) if file.exists() else None
    layout = own_layout(folder)
    if layout and layout[1]:
        raise InputError("\n".join(f"- {name}: {problem}" for name, problem in layout[1].items()))
    start = before or (layout and layout[0])
    manifest = start.model_copy(deep=True) if start else Manifest(version=VERSION, classes={"structure": 1}, cases={})
    draft = Draft(file, manifest, before)
    if before:
        _leave_out_removed(draft)

    corrections = Corrections(folder, answers.corrections, manifest.predictions)
    left_out, used = set(map(plain, manifest.left_out)), files_of(manifest)
    scans = {plain(file) for entry in manifest.cases.values() for image in entry.image for file in parts_of(image)}
    listing = Listing().add(folder, without=left_out | (used - scans - {path.parent for path in used}))
    predicted = corrections.among(path for path in listing.images if path not in used)
    taken = {path.resolve() for path in used | left_out}
    predicted = {path for path in predicted if path.resolve() not in taken and taken.isdisjoint(path.resolve().parents)}
    listing.images = [path for path in listing.images if path not in predicted]
    if layout:
        found = Found({name: e for name, e in layout[0].cases.items() if left_out.isdisjoint(map(plain, e.image))})
        found.entries = {name: _without(entry, left_out | predicted) for name, entry in found.entries.items()}
    else:
        found = find_cases(listing, folder, answers, before, draft.notes)
    if not start:
        if found.orphans or not (found.entries or predicted):
            raise unpaired([] if found.entries else [f"{folder} holds no images"], found.orphans)
        manifest.channels = _channels(list(found.entries.values()), answers)

    count = len(manifest.cases)
    corrected = corrections.take_over_masks(manifest) if start else []
    corrected += merge(manifest, found, corrections if start else None)
    names, unknown = corrections.add(
        manifest, {*predicted, *found.orphans} if corrections.predictions.originals else predicted
    )
    draft.lacking = settle(manifest, answers, draft.notes, found.sliced, is_new=not start)
    _report(draft, len(manifest.cases) - count, [*corrected, *names], set(unknown) - set(found.orphans))
    draft.notes += [
        f"Left out {short(path, folder)}/, which looks like test data or predictions."
        for path in listing.held_out
        if not layout and path.resolve() not in corrections.predictions.folders
    ]
    nearby = corrections.predictions.folders
    draft.notes += unused_files(manifest, file if file.parent == folder else folder, nearby, remedy=False)
    return draft


def _without(entry: Entry, files: set[Path]) -> Entry:
    return entry.model_copy(update={"mask": None}) if entry.mask and plain(entry.mask) in files else entry


def _record(file: Path) -> Path:
    """Where the files of the last draft are listed, to tell those that the user has removed from new ones."""
    return file.with_name(f".{file.name}.drafted")


def _leave_out_removed(draft: Draft) -> None:
    with suppress(OSError, ValueError, KeyError, TypeError):  # with no record, all that is not listed is new
        drafted = {plain(draft.file.parent / name) for name in json.loads(_record(draft.file).read_bytes())["files"]}
        removed = sorted(
            filter(Path.exists, drafted - files_of(draft.manifest) - set(map(plain, draft.manifest.left_out)))
        )
        if removed:
            draft.manifest.left_out = [*draft.manifest.left_out, *removed]
            names = abridged([short(file, draft.file.parent) for file in removed])
            draft.notes.append(f"What you removed from the manifest stays out, and is listed under left_out: {names}.")


def _channels(entries: list[Entry], answers: Answers) -> list[str]:
    """Grey pictures have one, even where some were saved as colours."""
    counts = []
    for entry in entries[:: max(len(entries) // _SAMPLED, 1)]:
        scan = read_scan(entry.image, spacing=answers.millimetres, frame=entry.frame, by_index=True)
        counts.append(1 if is_grey(scan) else len(scan.voxels))
        if scan.shape[2] > 1 or counts[-1] > 1:
            if scan.fourth_axis == "colours" and counts[-1] == 3:
                return ["red", "green", "blue"]
            break
    return [f"channel_{number}" for number in range(max(counts))] if max(counts, default=1) > 1 else ["image"]


def _report(draft: Draft, added: int, corrected: list[str], unknown: set[Path]) -> None:
    cases, before = draft.manifest.cases, draft.before.cases if draft.before else {}
    labelled = [name for name, entry in cases.items() if len(list(entry.files())) > len(entry.image)]
    if draft.before:
        gained = [
            name
            for name in labelled
            if name not in corrected and (name not in before or _gains(cases[name], before[name]))
        ]
        lines = [f"Added {counted(added, 'image')}."] * bool(added)
        lines += [f"Added the annotation of {abridged(gained)}."] * bool(gained)
        known = set(map(plain, draft.before.tables.coco or []))
        coco = [file.name for file in draft.manifest.tables.coco or [] if plain(file) not in known]
        lines += [f"Added the annotation in {abridged(coco)}."] * bool(coco)
        lines += ["Found no new files."] * (not (lines or corrected))
    else:
        lines = [f"Found {counted(len(cases), 'image')}, {len(labelled)} with a label."]
        if coco := [short(plain(file), draft.file.parent) for file in draft.manifest.tables.coco or []]:
            besides = f", {len(labelled)} with a label file" * bool(labelled)
            lines = [f"Found {counted(len(cases), 'image')}{besides}, and COCO's annotation in {abridged(coco)}."]
        if labelled:
            entry = cases[labelled[0]]
            image, label = (
                short(plain(file), draft.file.parent)
                for file in (entry.image[0], list(entry.files())[len(entry.image)])
            )
            lines[0] += f" For example, {label} goes with {image}."
    if names := list(dict.fromkeys(corrected)):
        lines.append(f"Took in the corrected predictions of {abridged(names)}. Only what was changed in them counts.")
    if names := [short(file, draft.file.parent) for file in sorted(unknown)]:
        lines.append(
            f"Could not tell which prediction these were made from: {abridged(names, 20)}. Name each after its case, "
            "and give --corrections the folder that semiweak predict wrote."
        )
    draft.notes[:0] = lines


def _gains(entry: Entry, before: Entry) -> bool:
    return bool(set(entry.files()) - set(before.files()))
