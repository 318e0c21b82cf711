"""Folders with a dataset.json, in nnU-Net's or the Decathlon's form."""

from __future__ import annotations

import difflib
from pathlib import Path
from typing import Annotated, Any

from pydantic import ConfigDict, Field, model_validator

from monai_semiweak.data.formats import split_ending
from monai_semiweak.data.layouts.pairing import Problems, images_in, numbered_channels, one_each
from monai_semiweak.data.manifest import Manifest
from monai_semiweak.data.manifest.document import read_document
from monai_semiweak.data.manifest.fields import File, Model, Several, did_you_mean
from monai_semiweak.errors import InputError

# Keys of the manifest that dataset.json may carry too.
_OURS = set(Manifest.model_fields) - {"version", "classes", "channels", "cases", "validation", "spacing", "regions"}
# nnU-Net pairs an image with its label voxel by voxel, whatever their headers say.
BY_INDEX = {"alignment": "index"}
_THEIRS = {"labels", "channel_names", "modality", "training", "validation", "test", "cases"}


class _Listed(Model):
    """An item of the Decathlon's lists. MONAI's data lists add keys such as `fold`."""

    model_config = ConfigDict(extra="ignore")
    image: Several[File] = Field(min_length=1)
    label: File | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_image(cls, content: Any) -> Any:
        return {"image": content} if isinstance(content, str) else content


class _Placed(Model):
    """A case under nnU-Net's key `dataset`, which gives paths in place of imagesTr and labelsTr."""

    images: Several[File]
    label: File | None = None


class _Values(Model):
    labels: dict[str, Annotated[Several[int], Field(min_length=1)]]


class _Description(Model):
    model_config = ConfigDict(extra="ignore")
    labels: dict[str, Any]
    channel_names: dict[int, str] = {}
    modality: dict[int, str] = {}
    training: list[_Listed] = []
    dataset: dict[str, _Placed] = {}
    validation: Several[Any] = []
    cases: dict[str, dict[str, Any]] = {}


def read_dataset_json(file: Path) -> tuple[Manifest, Problems]:
    content, folder = read_document(file), file.absolute().parent
    _refuse_near_misses(content, file)
    if isinstance(content.get("dataset"), str):  # the dataset's name, to some programs
        del content["dataset"]
    described = _Description.parse(content, file)
    labels, ignored = read_label_names(described.labels, file)
    named = described.channel_names or described.modality
    if not named:
        raise InputError(f'{file} names no channels. Add them, as in "channel_names": {{"0": "CT"}}.')

    problems: Problems = {}
    held_out = [_Listed.parse(item, file) for item in described.validation if isinstance(item, dict)]
    cases: dict[str, dict[str, Any]]
    if described.dataset:
        cases = {name: {"image": case.images, "mask": case.label} for name, case in described.dataset.items()}
    elif described.training:
        cases = _listed_cases(folder, described.training + held_out, len(named), str(content.get("test")), problems)
    else:
        cases = _paired_cases(folder, numbered_channels(images_in(folder / "imagesTr"), len(named), problems), problems)
        cases |= _items(held_out, problems)
    if not cases:
        raise InputError(f"{folder / 'imagesTr'} is missing or holds no images")
    for name, settings in described.cases.items():
        if name not in cases:
            raise InputError(f"{file}: cases: there is no case {name!r}.{did_you_mean(name, cases)}")
        cases[name] |= settings

    validation = [_name(item) for item in held_out] + [n for n in described.validation if not isinstance(n, dict)]
    ours = {key: content[key] for key in _OURS & content.keys()}
    channels = [named[number] for number in sorted(named)]
    keys = {"channels": channels, "cases": cases, "validation": validation}
    manifest = Manifest.parse(BY_INDEX | ours | labels | keys, file)
    manifest.unannotated = [*ignored, *(manifest.unannotated or [])]
    return manifest, problems


def _refuse_near_misses(content: dict[str, Any], file: Path) -> None:
    """Other programs keep their own keys here, so only those that look like a slip for one of ours are refused."""
    known = {key: key for key in _OURS | _THEIRS}
    known |= dict.fromkeys(("ignore", "ignore_label", "ignore_index"), "unannotated")
    known |= {"annotated_slices": "slices", "patients": "cases"}
    for key in sorted(content.keys() - _OURS - _THEIRS):
        if close := difflib.get_close_matches(key.strip().lower(), known, 1, cutoff=0.9):
            raise InputError(f"{file}: unknown key {key!r}. Did you mean {known[close[0]]!r}? See docs/datasets.md.")


def read_label_names(labels: dict[str, Any], file: Path) -> tuple[dict[str, Any], list[int]]:
    """The manifest's classes and regions, and the unannotated values.

    nnU-Net writes name: value or name: [values], and the Decathlon value: name.
    """
    pairs = list(labels.items())
    if all(key.lstrip("-").isdigit() and isinstance(name, str) for key, name in pairs):
        pairs = [(name, key) for key, name in pairs]
    named: dict[str, list[int]] = {}
    ignored = []
    for name, value in pairs:
        values = _Values.parse({"labels": {name: value}}, file).labels[name.strip()]
        if name.strip().lower() == "ignore":
            ignored += values
        elif name in named:
            raise InputError(f"{file}: two labels are called {name!r}. Give each a name of its own.")
        else:
            named[name] = values
    if all(len(values) == 1 for values in named.values()):
        return {"classes": {name: values[0] for name, values in named.items()}}, ignored
    return _from_regions(named), ignored


def _from_regions(regions: dict[str, list[int]]) -> dict[str, Any]:
    """Each value is a class, named after the smallest region that holds it, and each region is a set of classes."""
    names = {}
    for value in sorted({value for values in regions.values() for value in values}):
        _, smallest = min((len(values), name) for name, values in regions.items() if value in values)
        inner = {other for values in regions.values() if set(values) < set(regions[smallest]) for other in values}
        rest = set(regions[smallest]) - inner
        names[value] = f"{smallest} {value}" if len(rest) > 1 else f"rest of {smallest}" if inner else smallest
    scored = {name: [names[value] for value in values] for name, values in regions.items() if values != [0]}
    return {"classes": {name: value for value, name in names.items()}, "regions": scored}


def _paired_cases(folder: Path, images: dict[str, list[Path]], problems: Problems) -> dict[str, dict[str, Any]]:
    labels = one_each(((split_ending(file)[0], "mask", file) for file in images_in(folder / "labelsTr")), problems)
    for name in sorted(labels.keys() - images.keys()):
        problems[name] = f"{labels[name]['mask']} has no image in imagesTr. Add the image, or remove the label."
    return {name: {"image": files, **labels.get(name, {})} for name, files in images.items()}


def _listed_cases(
    folder: Path, items: list[_Listed], channels: int, test: str, problems: Problems
) -> dict[str, dict[str, Any]]:
    """The listed cases, and the unlabelled images beside them. A labelled pair that is not listed stays out."""
    cases = _items(items, problems)
    listed = {file.name for item in items for file in (*item.image, item.label) if file}
    labelled = {split_ending(file)[0]: file for file in images_in(folder / "labelsTr")}
    others = [file for file in images_in(folder / "imagesTr") if file.name not in listed]
    images = numbered_channels(others, channels, problems)
    for name, files in images.items():
        if name not in cases:
            if name not in labelled and not any(file.name in test for file in files):
                cases[name] = {"image": files}
        elif not cases[name]["image"][0].exists():  # nnU-Net 1 lists case.nii.gz for case_0000.nii.gz
            cases[name]["image"] = files
        else:
            problems[name] = f"both {cases[name]['image'][0]} and {files[0]} claim this case. Remove or rename one."
    for name, file in labelled.items():
        if file.name not in listed and name not in images:
            problems[name] = f"{file} has no image that is listed with it. List the pair, or remove the label."
    return cases


def _items(items: list[_Listed], problems: Problems) -> dict[str, dict[str, Any]]:
    cases: dict[str, dict[str, Any]] = {}
    for item in items:
        name = _name(item)
        if name in cases:
            problems[name] = "dataset.json lists two cases of this name. Keep one, or use a manifest to name them."
        cases[name] = {"image": item.image, "mask": item.label}
    return cases


def _name(item: _Listed) -> str:
    return split_ending(item.image[0])[0].removesuffix("_0000")
