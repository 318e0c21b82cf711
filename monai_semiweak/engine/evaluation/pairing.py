"""Which truth goes with which prediction, and what the values in their files mean."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from monai_semiweak.data.dataset import Case, Classes
from monai_semiweak.data.formats import (
    is_image,
    is_segmentation,
    list_images,
    split_ending,
)
from monai_semiweak.data.formats.files import is_rtstruct
from monai_semiweak.data.formats.folders import is_stack
from monai_semiweak.data.layouts import MANIFEST_NAMES, find_layout
from monai_semiweak.data.layouts.corrected import is_marked
from monai_semiweak.data.layouts.dataset_json import BY_INDEX, read_label_names
from monai_semiweak.data.layouts.listing import abridged
from monai_semiweak.data.manifest import Entry, Manifest
from monai_semiweak.data.manifest.assemble import assemble, cine_of
from monai_semiweak.data.manifest.classes import class_number, numbered
from monai_semiweak.data.manifest.document import read_document
from monai_semiweak.data.manifest.entry import MaskSettings
from monai_semiweak.engine.evaluation.values import values_in
from monai_semiweak.errors import InputError

_LEVELS = 3  # the truth's folder, and two above it
_NONE = Path()  # the prediction of a truth that has none


@dataclass(frozen=True)
class Pair:
    """`settings` say which voxels and classes of the truth were annotated, and `frame` which frame of a cine it shows.

    A truth that is no plain label file has the `dataset_case` that reads it with its scan.
    """

    case: str
    prediction: Path
    truth: Path
    settings: MaskSettings
    frame: int | None = None
    dataset_case: Case | None = None


@dataclass(frozen=True)
class Pairing:
    """`described_by` is where the classes were read, if anywhere. `unpaired` names predictions that have no truth.

    `scored` are the sets of classes that get a score, by name: the regions, or else each structure.
    """

    pairs: list[Pair]
    classes: Classes
    scored: dict[str, tuple[int, ...]]
    priority: Sequence[str]
    described_by: Path | None
    unpaired: list[str]


def pair_up(predictions: Path, truth: Path, classes: Mapping[str, int] | None, settings: MaskSettings) -> Pairing:
    """With `classes`, no dataset is looked for near the truth. What `settings` sets replaces what a dataset says."""
    for path in (predictions, truth):
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path.")
    files = list_images(truth) if truth.is_dir() else [truth] if is_image(truth) or is_segmentation(truth) else []
    described_by = truth if not files else None if classes else _description_near(truth)
    manifest = _read_description(described_by) if described_by else None
    found = list_images(predictions) if predictions.is_dir() else [predictions]
    predicted = _by_case((split_ending(file)[0], file) for file in found)

    # A dataset's images may lie beside its masks.
    whole = bool(described_by and (not files or described_by.parent == truth.resolve()))
    pairs = _listed_pairs(manifest, None if whole else files, settings, predicted) if manifest else []
    if not (whole and pairs):
        listed = {pair.truth.resolve() for pair in pairs}
        listed |= {file.resolve() for entry in (manifest.cases if manifest else {}).values() for file in entry.image}
        own = _for_any_file(manifest).model_copy(update=settings.model_dump(exclude_none=True))
        stems = _by_case((split_ending(file)[0], file) for file in files if file.resolve() not in listed)
        pairs += [Pair(case, predicted.get(case, _NONE), file, own) for case, file in stems.items()]
    if not pairs:
        raise InputError(f"{truth} holds no outlines. Give a label file, a folder of them, or a dataset with masks.")
    _by_case((pair.case, pair.truth) for pair in pairs)
    if predictions.is_file() and files == [truth]:
        pairs = [replace(pair, prediction=predictions) for pair in pairs]
    elif predictions.is_file() and not (pairs := [pair for pair in pairs if pair.prediction != _NONE]):
        raise InputError(f"{truth} holds no truth named like {predictions.name}. Give the truth's file.")
    if missing := [pair.case for pair in pairs if pair.prediction == _NONE]:
        raise InputError(
            f"{predictions} has no prediction for {len(missing)} of the {len(pairs)} cases in {truth}: "
            f"{abridged(missing)}. Predict every case; a prediction has its truth's name, with any ending."
        )
    ignored = {value for pair in pairs for value in pair.settings.unannotated or []}
    named = classes or (
        manifest.classes if manifest else values_in([(pair.prediction, pair.truth) for pair in pairs], ignored)
    )
    named = {name: value for name, value in named.items() if value not in ignored}
    known = numbered(named, background=manifest.background if manifest and not classes else True)
    if known.values[0] in ignored or not known.foreground:
        raise InputError("there is nothing to score: that takes a background that is not ignored, and a structure")
    regions = manifest.regions if manifest and not classes else {}
    scored = {name: tuple(class_number(one, known) for one in names) for name, names in regions.items()}
    scored = scored or {known.names[n]: (n,) for n in known.foreground}
    used = {pair.prediction for pair in pairs}
    unpaired = sorted(case for case, file in predicted.items() if file not in used)
    priority = manifest.priority if manifest else ()
    return Pairing(pairs, known, scored, priority, None if classes else described_by, unpaired)


def _listed_pairs(
    manifest: Manifest, files: Sequence[Path] | None, settings: MaskSettings, predicted: Mapping[str, Path]
) -> list[Pair]:
    """The manifest's outlined cases, or those whose masks are among `files`."""
    wanted, changes = files and {file.resolve() for file in files}, settings.model_dump(exclude_none=True)
    entries = {
        name: entry.model_copy(update=changes if entry.mask or entry.structures else {})
        for name, entry in manifest.cases.items()
    }
    dataset = assemble(manifest.model_copy(update={"cases": entries}))
    cases, pairs = {case.name: case for case in (*dataset.cases, *dataset.validation)}, []
    for name, entry in entries.items():
        file = next(iter(entry.label_files()), entry.image[0])
        if wanted and not (entry.mask and file.resolve() in wanted):
            continue
        plain = _is_plain(entry, manifest)
        if plain or (
            (entry.label_files() or entry.markups or manifest.tables.coco) and _is_outlined(cases[name], entry)
        ):
            # A prediction is named after its truth, its case or, as `predict` does, its image or its cine.
            stem, image = split_ending(file)[0], split_ending(entry.image[0])[0]
            cine = cine_of(name) if entry.frame is not None else name
            names = (*[stem] * (plain and entry.frame is None), name, cine, image, image.removesuffix("_0000"))
            called = next((one for one in names if one in predicted), name)
            case = called if entry.frame is None else name
            own = entry.with_defaults(manifest)
            pairs.append(
                Pair(case, predicted.get(called, _NONE), file, own, entry.frame, None if plain else cases[name])
            )
    return pairs


def _is_plain(entry: Entry, manifest: Manifest) -> bool:
    """Whether its truth is one label file that needs no scan, no table and no comparison with a prediction."""
    others = entry.corrections or entry.overrides or entry.spacing or manifest.spacing or manifest.tables.slices
    if others or not entry.mask or is_stack(entry.mask) or is_rtstruct(entry.mask):
        return False
    slices = entry.slices or manifest.slices
    typed = [one for ones in slices.values() if ones != "painted" for one in ones] if isinstance(slices, dict) else []
    by_position = any(isinstance(one, str) or entry.numbering or manifest.numbering for one in typed)
    return not (by_position or (entry.image[0].exists() and is_marked(entry.mask)))


def _is_outlined(case: Case, entry: Entry) -> bool:
    return bool(entry.structures or case.load()[1].drawn.any())


def _for_any_file(manifest: Manifest | None) -> MaskSettings:
    """Which slices and classes the training cases have says nothing about another file."""
    if manifest is None:
        return MaskSettings()
    shared = {key: getattr(manifest, key) for key in ("unannotated", "alignment", "segments")}
    return MaskSettings(**shared, slices="all" if manifest.slices == "all" else None)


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
            labels, ignored = read_label_names(content["labels"], path)
            ours = {key: content[key] for key in ("unannotated", "slices", "background", "alignment") if key in content}
            manifest = Manifest.parse(BY_INDEX | ours | labels | {"cases": {}}, path)
            return manifest.model_copy(update={"unannotated": [*ignored, *(manifest.unannotated or [])]})
    try:
        found = find_layout(path)
    except InputError as error:
        raise InputError(
            f"{error}\nTo score label files without {path.name}, name their classes with --class."
        ) from error
    return found[0] if found else None
