"""The annotation that scans have before they are served. A round without it would undo what a model learned from it."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import is_segmentation, passed_over
from monai_semiweak.data.layouts import MANIFEST_NAMES, find_layout
from monai_semiweak.data.layouts.corrected import is_as_written, is_marked
from monai_semiweak.data.layouts.listing import Listing, abridged, plain, role_and_key, short
from monai_semiweak.data.layouts.pairing import Problems
from monai_semiweak.data.layouts.unused import unused_files
from monai_semiweak.data.manifest import Manifest
from monai_semiweak.data.manifest.classes import numbered
from monai_semiweak.data.manifest.predictions import folders_near
from monai_semiweak.errors import InputError
from monai_semiweak.label.workspace import Workspace, renumbering
from monai_semiweak.log import counted, logger


@dataclass(frozen=True)
class Layout:
    """A dataset that the user already had, in `folder`. Nothing ever writes to its files."""

    folder: Path
    manifest: Manifest
    problems: Problems

    @classmethod
    def of(cls, folder: Path) -> Layout | None:
        """The folder's own, or that of the folder above if it names scans in this one, as nnU-Net's does."""
        if found := find_layout(folder):
            return cls(folder, *found)
        if not any((folder.parent / name).is_file() for name in (*MANIFEST_NAMES, "dataset.json")):
            return None
        try:
            found = find_layout(folder.parent)
        except InputError:  # it may have nothing to do with these scans
            return None
        ours = found and any(folder in plain(entry.image[0]).parents for entry in found[0].cases.values())
        return cls(folder.parent, *found) if found and ours else None

    @property
    def classes(self) -> Classes:
        return numbered(self.manifest.classes, self.manifest.background)


def open_workspace(folder: Path, workspace: Workspace, names: Sequence[str] = ()) -> None:
    """Says what will not be used. A new workspace does not begin while masks are unaccounted for."""
    layout = Layout.of(folder)
    if not layout:
        _account_for_files(folder, workspace)
    workspace.open(names, layout.classes if layout else None)
    if layout and renumbering(layout.classes, workspace.classes) is None:
        logger.warning(
            f"Warning: the annotation in {layout.folder} is for other classes than {workspace.root}, and is not used. "
            "To start from it, choose a new folder with --out."
        )
    elif layout:
        for sentence in unused_files(layout.manifest, layout.folder, folders_near(layout.folder)):
            logger.warning(sentence)


def _account_for_files(folder: Path, workspace: Workspace) -> None:
    if others := [file.name for file in passed_over(folder)]:
        logger.warning(f"Passed over {counted(len(others), 'file')} of no known format: {abridged(others)}.")
    root, masks = _masks_for(folder)
    if not masks:
        return
    problem = (
        f"these scans have {counted(len(masks), 'mask')} ({abridged([short(mask, root) for mask in masks])}), but "
        f"nothing says what they outline, or on which slices. "
        f"To use them, first run: semiweak draft {shlex.quote(str(root))}"
    )
    if not workspace.exists:
        raise InputError(f"{problem}\nTo do without them, move them elsewhere.")
    logger.warning(f"Warning: {problem}")


def _masks_for(folder: Path) -> tuple[Path, list[Path]]:
    """With the folder that holds both them and the scans. A folder called images may have one of labels beside it."""
    listing, root = Listing().add(folder, 2), folder
    if role_and_key(folder, folder.parent) == ("image", ()):
        for beside in filter(Path.is_dir, folder.parent.iterdir()):
            if role_and_key(beside, folder.parent) in (("mask", ()), ("scribbles", ())):
                listing, root = listing.add(beside, 0), folder.parent
    roles = {file: role_and_key(file, root) for file in listing.images}
    scans = {key[-1:] for role, key in roles.values() if role == "image"}
    masks = [
        file for file, (role, key) in roles.items() if role != "image" and (key[-1:] in scans or is_segmentation(file))
    ]
    masks = [file for file in masks if file.is_dir() or not (is_marked(file) and is_as_written(file))]
    return folder if all(folder in file.parents for file in masks) else root, masks
