"""The scans that are served, with the annotation that they came with and that which was submitted, as one dataset."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from monai_semiweak.annotations import Kind
from monai_semiweak.data.dataset import Case, Dataset
from monai_semiweak.data.formats import is_segmentation, list_images, read_scan, split_ending
from monai_semiweak.data.manifest import Entry, Manifest, Overrides
from monai_semiweak.data.manifest.assemble import assemble
from monai_semiweak.data.manifest.predictions import folders_near
from monai_semiweak.data.manifest.tables import merge_tables
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError
from monai_semiweak.label.earlier import Earlier
from monai_semiweak.label.existing import Layout
from monai_semiweak.label.workspace import NOT_IN_FILE_NAMES, Workspace, renumbering


class Project:
    """The folder and the workspace as they were when it was made. Class numbers are the workspace's."""

    def __init__(self, folder: Path, workspace: Workspace) -> None:
        self.folder, self.workspace = folder, workspace
        layout = Layout.of(folder)
        self.layout = layout if layout and renumbering(layout.classes, workspace.classes) is not None else None
        # An upload must not land among a dataset's files, whose names have a meaning.
        self.uploads = workspace.root / "uploads" if layout else folder
        entries = dict(self.layout.manifest.cases) if self.layout else {}
        entries |= self._loose_scans(entries)
        self.keys = _keys(entries, folder)
        values = dict(zip(workspace.classes.names, workspace.classes.values))
        self.entries = {
            case: entry.model_copy(update={"overrides": Overrides(file=file, classes=values)})
            if (file := workspace.annotation_file(self.keys[case])).is_file()
            else entry
            for case, entry in entries.items()
        }

    @cached_property
    def annotated(self) -> list[str]:
        """The cases with any annotation, the last submitted first."""
        entries = self.entries
        sketches: Mapping[str, Sequence] = {}
        if self.layout:
            entries, sketches, _ = merge_tables(self.manifest, self.layout.classes)

        def submitted(case: str) -> float:
            overrides = entries[case].overrides
            return overrides.file.stat().st_mtime if overrides else 0

        return sorted(
            (case for case in entries if _has_annotation(entries[case]) or sketches.get(case)),
            key=submitted,
            reverse=True,
        )

    @cached_property
    def manifest(self) -> Manifest:
        if not self.entries:
            raise InputError("there is no scan yet; put some into the folder, or upload one")
        if self.layout:
            own = self.layout.manifest
            predictions = list(dict.fromkeys([*own.predictions, *folders_near(self.layout.folder)]))
            return own.model_copy(update={"cases": self.entries, "predictions": predictions})
        classes, model = self.workspace.classes, self.workspace.model()
        channels = list(model.plan.channels) if model else [f"channel {n}" for n in range(self._count_channels())]
        values = dict(zip(classes.names, classes.values))
        return Manifest(classes=values, background=classes.background, channels=channels, cases=self.entries)

    @cached_property
    def dataset(self) -> Dataset:
        return assemble(self.manifest, self.layout.problems if self.layout else None)

    @cached_property
    def cases(self) -> dict[str, Case]:
        return {case.name: case for case in (*self.dataset.cases, *self.dataset.validation)}

    def orphans(self) -> list[str]:
        """The names under which something was submitted, and that no scan has now."""
        submitted = self.workspace.annotation_file("_").parent.glob("[!.]*.nii.gz")
        return sorted({split_ending(file)[0] for file in submitted} - set(self.keys.values()))

    def save(self) -> None:
        """So that every other command can be run on the workspace."""
        if self.entries:
            comment = "Written by semiweak serve, which will overwrite any edit."
            self.manifest.save(self.workspace.root / "manifest.yaml", comment)

    def called(self, name: str) -> list[str]:
        """The cases that Slicer may know by this name: their own, their file's, or the title from Next Sample."""
        if name in self.entries:
            return [name]
        # Some file systems ignore letter case.
        wanted = {name.casefold(), re.sub(r" \((do|done|nothing)\b.*\)(_\d+)?$", "", name).casefold()}
        return [
            case
            for case, entry in self.entries.items()
            if wanted & {text.casefold() for text in (case, *(split_ending(file)[0] for file in entry.image))}
        ]

    def load(self, case: str) -> tuple[Scan, Earlier]:
        try:
            scan, annotation = self.cases[case].load()
        except InputError as error:
            raise InputError(f"{case}: {error}") from error
        classes = self.workspace.classes
        labels = np.full(scan.shape, len(classes), annotation.index.dtype, order="F")
        if Kind.MASK in annotation.kinds:
            np.copyto(labels, annotation.index, where=annotation.drawn)
        numbers = renumbering(self.dataset.classes, classes)
        assert numbers is not None
        return scan, Earlier(scan, numbers[labels], classes, self.workspace.dabbed(self.keys[case]))

    def _loose_scans(self, listed: dict[str, Entry]) -> dict[str, Entry]:
        """Each file is a scan. Beside a dataset, only those are that were uploaded, or annotated here."""
        used, found = {file.resolve() for entry in listed.values() for file in entry.files()}, dict[str, Entry]()
        for folder in filter(Path.is_dir, (self.folder, self.workspace.root / "uploads")):
            for file in list_images(folder):
                case = split_ending(file)[0]
                if self.layout and folder == self.folder and not self.workspace.annotation_file(case).is_file():
                    continue
                if file.resolve() in used or is_segmentation(file):
                    continue
                if other := found.get(case) or listed.get(case):
                    raise InputError(f"both {other.image[0]} and {file} are called {case!r}. Rename or move one.")
                found[case] = Entry(image=[file])
        return found

    def _count_channels(self) -> int:
        """Those of a scan that has been annotated, or else of the first that can be read."""
        errors = []
        for entry in sorted(self.entries.values(), key=lambda entry: not entry.overrides):
            try:
                return _channels_in(entry.image[0], entry.image[0].stat().st_mtime_ns)
            except InputError as error:
                errors.append(error)
        raise errors[0]


def _keys(entries: dict[str, Entry], folder: Path) -> dict[str, str]:
    """A scan in the folder itself goes by its file's name, so that a manifest written later finds its submissions."""
    stems = {
        case: split_ending(entry.image[0])[0]
        for case, entry in entries.items()
        if entry.frame is None and entry.image[0].parent.resolve() == folder
    }
    uses = Counter([*stems.values(), *(case for case in entries if case not in stems)])
    keys = {case: stem for case, stem in stems.items() if uses[stem] == 1}
    taken = set(keys.values())
    for case in entries.keys() - keys.keys():
        keys[case] = NOT_IN_FILE_NAMES.sub(lambda match: f"%{ord(match[0]):02X}", case) + "%" * (case in taken)
    return keys


def _has_annotation(entry: Entry) -> bool:
    typed = entry.boxes, entry.points, entry.image_labels, entry.slice_labels or None
    return any(file not in entry.image for file in entry.files()) or any(one is not None for one in typed)


@lru_cache(maxsize=8)
def _channels_in(image: Path, modified: int) -> int:
    return len(read_scan([image]).voxels)
