"""Which truth goes with which prediction, and what the values in their files mean."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import is_segmentation, list_images, read_label_map, segment_names, split_ending
from monai_semiweak.data.layouts import MANIFEST_NAMES, find_layout
from monai_semiweak.data.layouts.dataset_json import read_label_names
from monai_semiweak.data.manifest import Manifest
from monai_semiweak.data.manifest.classes import numbered
from monai_semiweak.data.manifest.document import read_document
from monai_semiweak.data.manifest.entry import MaskSettings
from monai_semiweak.errors import InputError

_LEVELS = 3  # the truth's folder, and two above it
_SHOWN = 5
_MAX_UNNAMED = 500  # classes; the largest atlases have a few hundred


@dataclass(frozen=True)
class Pair:
    """`settings` say which voxels and classes of the truth were annotated."""

    case: str
    prediction: Path
    truth: Path
    settings: MaskSettings


@dataclass(frozen=True)
class Pairing:
    """`described_by` is where the classes were read, if anywhere. `unpaired` names predictions that have no truth."""

    pairs: list[Pair]
    classes: Classes
    priority: Sequence[str]
    described_by: Path | None
    unpaired: list[str]


def pair_up(predictions: Path, truth: Path, classes: Mapping[str, int] | None, settings: MaskSettings) -> Pairing:
    """With `classes`, no dataset is looked for near the truth. What `settings` sets replaces what a dataset says."""
    for path in (predictions, truth):
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
    files = list_images(truth) if truth.is_dir() else [truth] if split_ending(truth)[1] else []
    described_by = truth if not files else None if classes else _description_near(truth)
    manifest = _read_description(described_by) if described_by else None
    listed = {e.mask.resolve(): (name, e) for name, e in manifest.cases.items() if e.mask} if manifest else {}
    if listed and described_by and described_by.parent == truth.resolve():  # images may lie beside the masks
        files = []
    if not (files := files or list(listed)):
        raise InputError(f"{truth} holds no label files. Give a label file, a folder of them, or a dataset.")

    def case_of(file: Path) -> str:
        """A prediction is named after its truth, its case or, as `predict` does, its image."""
        stem = split_ending(file)[0]
        if file.resolve() not in listed:
            return stem
        case, entry = listed[file.resolve()]
        image = split_ending(entry.image[0])[0]
        return next((name for name in (stem, case, image, image.removesuffix("_0000")) if name in predicted), case)

    def settings_of(file: Path) -> MaskSettings:
        own = MaskSettings()
        if manifest and file.resolve() in listed:
            own = listed[file.resolve()][1].with_defaults(manifest)
        elif manifest:  # which slices and classes the training cases have says nothing about this file
            own = MaskSettings(unannotated=manifest.unannotated, slices="all" if manifest.slices == "all" else None)
        return own.model_copy(update=settings.model_dump(exclude_none=True))

    found = list_images(predictions) if predictions.is_dir() else [predictions]
    predicted = _by_case((split_ending(file)[0], file) for file in found)
    truths = _by_case((case_of(file), file) for file in files)
    if predictions.is_file() and files == [truth]:
        predicted = dict.fromkeys(truths, predictions)
    elif predictions.is_file():
        truths = {case: file for case, file in truths.items() if case in predicted}
        if not truths:
            raise InputError(f"{truth} holds no truth named like {predictions.name}. Give the truth's file.")
    if missing := [case for case in truths if case not in predicted]:
        raise InputError(
            f"{predictions} has no prediction for {len(missing)} of the {len(truths)} cases in {truth}: "
            f"{abridged(missing)}. Predict every case; a prediction has its truth's name, with any ending."
        )
    pairs = [Pair(case, predicted[case], file, settings_of(file)) for case, file in truths.items()]
    ignored = {value for pair in pairs for value in pair.settings.unannotated or []}
    named = classes or (manifest.classes if manifest else _values_in(pairs, ignored))
    named = {name: value for name, value in named.items() if value not in ignored}
    scored = numbered(named, background=manifest.background if manifest and not classes else True)
    if scored.values[0] in ignored or not scored.foreground:
        raise InputError("there is nothing to score: that takes a background that is not ignored, and a structure")
    unpaired = sorted(predicted.keys() - truths.keys())
    return Pairing(pairs, scored, manifest.priority if manifest else (), None if classes else described_by, unpaired)


def abridged(names: Sequence[str]) -> str:
    return ", ".join(names[:_SHOWN]) + (f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else "")


def _by_case(named: Iterable[tuple[str, Path]]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for case, file in named:
        if files.setdefault(case, file) != file:
            raise InputError(f"both {files[case]} and {file} claim the case {case!r}. Remove or rename one.")
    return files


def _description_near(truth: Path) -> Path | None:
    start = truth.resolve() if truth.is_dir() else truth.parent.resolve()
    folders = [start, *start.parents][:_LEVELS]
    files = (folder / name for folder in folders for name in (*MANIFEST_NAMES, "dataset.json"))
    return next(filter(Path.is_file, files), None)


def _read_description(path: Path) -> Manifest | None:
    if path.name == "dataset.json" and not (path.parent / "imagesTr").is_dir():
        content = read_document(path)
        if not content.get("training") and isinstance(content.get("labels"), dict):  # test labels, kept by themselves
            classes, ignored = read_label_names(content["labels"], path)
            ours = {key: content[key] for key in ("unannotated", "slices", "background") if key in content}
            manifest = Manifest.parse(ours | {"classes": classes, "cases": {}}, path)
            return manifest.model_copy(update={"unannotated": [*ignored, *(manifest.unannotated or [])]})
    try:
        found = find_layout(path)
    except InputError as error:
        raise InputError(
            f"{error}\nTo score label files without {path.name}, name their classes with --class."
        ) from error
    return found[0] if found else None


def _counts(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """A label file's values and how often each occurs. Runs of one value are long, so only their starts are sorted."""
    voxels = read_label_map(path).voxels.ravel("K")
    starts = np.append(0, np.flatnonzero(voxels[1:] != voxels[:-1]) + 1)
    values, which = np.unique(voxels[starts], return_inverse=True)
    return values, np.bincount(which, np.diff(starts, append=len(voxels)))


def _values_in(pairs: Sequence[Pair], ignored: set[int]) -> dict[str, int]:
    """Each value in the files as a class. One that looks like a mark for unannotated voxels is refused."""
    names: dict[int, str] = {}
    segments: dict[int, str] = {}
    predicted: set[int] = set()
    doubtful: dict[int, Path] = {}
    for pair in pairs:
        predicted.update(_counts(pair.prediction)[0].tolist())
        values, counts = _counts(pair.truth)
        for name, value in segment_names(pair.truth).items():
            # A plain label map has only values to go by, and Slicer gives them out in the order of drawing.
            if segments.setdefault(value, name).casefold() != name.casefold() and not is_segmentation(pair.prediction):
                raise InputError(
                    f"the value {value} is {name!r} in {pair.truth}, but {segments[value]!r} in an earlier truth. "
                    f'Give each class with its value in the predictions, as in --class "{name}={value}".'
                )
        names |= segments
        for value, share in zip(values.tolist(), counts / counts.sum()):
            names.setdefault(value, str(value))
            if value < 0 or value == 255 or share > 0.5:
                doubtful.setdefault(value, pair.truth)
        if len(names.keys() | predicted) > _MAX_UNNAMED:
            raise InputError(
                f"{pair.prediction} and {pair.truth} bring the label values to over {_MAX_UNNAMED}. "
                "Give label maps, not images; or name the classes, as in --class lesion=1."
            )
    for value in doubtful.keys() - predicted - ignored - {0}:
        raise InputError(
            f"{doubtful[value]} holds the value {value}, which no prediction does. If it means unannotated, add "
            f"--ignore {value}. If it is a class, name the classes, as in --class lesion={value}."
        )
    return {names.get(value, str(value)): value for value in (names.keys() | predicted) - {0}}
