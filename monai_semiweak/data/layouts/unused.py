"""Naming the files that lie beside a dataset and are no part of it, so that nobody's work is passed over unseen."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from monai_semiweak.data.formats.folders import is_stack, pictures_of
from monai_semiweak.data.layouts.corrected import Sources, beside_predictions, is_as_written, is_marked
from monai_semiweak.data.layouts.listing import Listing, abridged, has_shapes, is_workspace, plain, role_and_key, short
from monai_semiweak.data.manifest import Manifest
from monai_semiweak.data.manifest.predictions import Predictions
from monai_semiweak.log import counted

_SHOWN = 50


def files_of(manifest: Manifest) -> set[Path]:
    """All that it names, and each picture of its stacks."""
    named = [file for entry in manifest.cases.values() for file in entry.files()]
    named += [picture for stack in filter(is_stack, named) for picture in pictures_of(stack)]
    tables = [files if isinstance(files, list) else [files] for _, files in manifest.tables if files]
    return {plain(file) for files in (named, *tables) for file in files}


def unused_files(manifest: Manifest, file: Path, nearby: Iterable[Path], *, remedy: bool = True) -> Iterator[str]:
    """In sentences. `file` is the manifest's, or the folder of a layout that has none."""
    folder, used = plain(file if file.is_dir() else file.parent), files_of(manifest)
    left_out = {*([] if file.is_dir() else [plain(file)]), *map(plain, manifest.left_out)}
    if is_workspace(folder):
        return
    inside = [len(path.relative_to(folder).parts) for path in used if path.is_relative_to(folder)]
    listing = Listing().add(folder, max(inside), left_out) if inside else Listing()
    # Other folders may serve other datasets too, so only their masks matter.
    elsewhere = {path.parent for path in used if not path.is_relative_to(folder) and path.parent.is_dir()}
    outside = [path for other in sorted(elsewhere) for path in Listing().add(other, 0, left_out).images]
    corrected, predicted = _corrected(manifest, Predictions([*manifest.predictions, *nearby]), used | left_out)

    masks, scans, untouched = [], [], []
    for path in (*listing.images, *outside):
        if path not in used and path.resolve() not in predicted:
            is_mask = role_and_key(path, folder if path.is_relative_to(folder) else path.parents[1])[0] != "image"
            if path.is_file() and _is_untouched(path):
                untouched += [short(path, folder)] * is_mask
            elif is_mask:
                masks.append(path)
            elif path.is_relative_to(folder) and path.parent not in used:
                scans.append(path)
    masks += [path for path in listing.documents if path not in used and _is_markups(path)]
    others = [path for path in (*listing.documents, *listing.others) if path not in used and path not in masks]

    advice = f" To take in new files, run: semiweak draft {shlex.quote(_nearest(folder))} --update"
    advice = advice if remedy else " A mask is named after its image, and an image has one mask."
    for noun, paths in {"corrected prediction": corrected, "mask": masks, "image": scans}.items():
        if paths:
            names = abridged([short(path, folder) for path in paths], _SHOWN)
            said = advice if remedy or noun == "mask" else ""
            yield f"Not used: {counted(len(paths), noun)} beside the data ({names}).{said}"
    if untouched:
        yield f"Not used, as a model wrote them and nobody has changed them: {abridged(untouched)}."
    for workspace in filter(lambda path: (path / "submissions").is_dir(), listing.workspaces):
        yield f"Not used: what was submitted in 3D Slicer. To learn from that too, train on {_nearest(workspace)}."
    if others:
        by_ending = defaultdict(list)
        for path in others:
            by_ending[path.suffix.lower()].append(short(path, folder))
        names = "; ".join(map(abridged, by_ending.values()))
        yield f"Passed over {counted(len(others), 'file')} that no case uses: {names}."


def _nearest(folder: Path) -> str:
    return min(short(folder, Path.cwd()), str(folder), key=len)


def _is_untouched(file: Path) -> bool:
    return is_marked(file) and is_as_written(file)


def _is_markups(document: Path) -> bool:
    return document.suffix.lower() == ".fcsv" or has_shapes(document)


def _corrected(manifest: Manifest, predictions: Predictions, known: set[Path]) -> tuple[list[Path], set[Path]]:
    """The changed predictions for this dataset that it does not use, and all the files that are predictions."""
    own = {original for name, entry in manifest.cases.items() for original in predictions.of(name, entry)}
    folders = {original.folder for original in own} | {folder.resolve() for folder in manifest.predictions}
    sources, known = Sources(predictions.originals), {path.resolve() for path in known}
    corrected, predicted = [], set()
    for file in beside_predictions(predictions):
        if file.parent in folders and file.resolve() not in known and known.isdisjoint(file.parents):
            if not is_as_written(file):
                found = sources.of(file)
                if found and found[0] not in own and file.parent not in map(Path.resolve, manifest.predictions):
                    continue
                corrected.append(file)
            predicted.add(file.resolve())
    return corrected, predicted
