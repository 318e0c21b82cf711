"""Which files of a plain folder belong to which image. They do if their paths agree, apart from words like mask."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from monai_semiweak.data.formats import is_segmentation, read_label_map, split_ending
from monai_semiweak.data.formats.files import ITK, ending
from monai_semiweak.data.formats.folders import is_dicom
from monai_semiweak.data.layouts.listing import holds_few_values, role_and_key, words_of
from monai_semiweak.errors import InputError

MAX_CHANNELS = 8
Key = tuple[str, ...]
_FRAME = re.compile(r"(?i)frame_?(\d+)")
_CINE = ("4d", "cine")
# What a name may add to its image's, other than a structure.
_OTHER_IMAGE = re.compile(r"(?i)^\d|(slice|time|phase)_?\d")
_VERSION = re.compile(r"(?i)((final|manual|new|copy|painted|v\d+)_?)+")
_DRAWN = re.compile(r"(?i)[-_. ](rois?|manual\d?|expert|painted|drawn|truth)$")
_RATER = re.compile(r"(?i)(rater|reader|observer|expert|annotator|radiologist)_?\w?\d*")


@dataclass
class Group:
    """An image's files by role. `structures` have a file each. `frames` are masks of a cine, by their number."""

    files: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))
    structures: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))
    frames: dict[int, list[Path]] = field(default_factory=lambda: defaultdict(list))


def pair_files(
    images: Sequence[Path], markups: Sequence[Path], folder: Path, classes: Collection[str]
) -> tuple[dict[Key, Group], list[Path]]:
    """The images with their annotation, and the files that have no image. An image may be named as one of `classes`."""
    found: dict[Key, Group] = defaultdict(Group)
    for file in images:
        role, key = role_and_key(file, folder)
        found[key].files[role].append(file)
    for file in markups:
        found[role_and_key(file, folder)[1]].files["markups"].append(file)
    _join_channels(found)
    _find_masks(found)
    _find_structures(found, {_folded(words_of(name)) for name in classes})
    groups = {key: group for key, group in found.items() if group.files.get("image")}
    _follow_references(found, groups)
    owners, orphans = _Owners(groups), []
    added: dict[Key, list[tuple[str, Path]]] = defaultdict(list)
    for key in found.keys() - groups.keys():
        owner, rest = owners.of(key)
        for role, files in found[key].files.items():
            if owner is None or (_FRAME.search(rest) and not (role == "mask" and _FRAME.fullmatch(rest))):
                orphans += files
            elif frame := _FRAME.fullmatch(rest):
                groups[owner].frames[int(frame[1])] += files
            elif role == "mask" and rest and not (_VERSION.fullmatch(rest) or _RATER.fullmatch(rest)):
                added[owner] += [(rest, file) for file in files]
            else:
                groups[owner].files[role] += files
    several = any(len(files) > 1 for files in added.values())
    if several or all(_holds_one_structure(file) for files in added.values() for _, file in files):
        for owner, named in added.items():
            for name, file in sorted(named):
                alone = is_segmentation(file) and len(named) == 1
                (groups[owner].files["mask"] if alone else groups[owner].structures[name]).append(file)
    else:
        for owner, named in added.items():
            groups[owner].files["mask"] += [file for _, file in named]
    return dict(sorted(groups.items())), sorted(orphans)


class _Owners:
    """Finds the image whose name a file's name holds, with a few more words."""

    def __init__(self, images: Collection[Key]) -> None:
        self._by_words = {_folded(words_of(*key)): key for key in images}
        in_folder = defaultdict(list)
        for key in images:
            words = _folded(words_of(*key))
            if words[-1:] and words[-1] in _CINE:
                self._by_words.setdefault(words[:-1], key)
            in_folder[key[:-1]].append(key)
        self._alone = {folder: keys[0] for folder, keys in in_folder.items() if len(keys) == 1}

    def of(self, key: Key) -> tuple[Key | None, str]:
        """The image, and the other words."""
        if key in self._alone:  # a file called only "segmentation" belongs to the one image in its folder
            return self._alone[key], ""
        words = words_of(*key)
        for length in range(len(words)):
            for start in range(len(words) - length, -1, -1):
                rest = "_".join(words[start : start + length])
                owner = self._by_words.get(_folded(words[:start] + words[start + length :]))
                if owner is not None and not _OTHER_IMAGE.search(rest):
                    return owner, rest
        if key[:-1] and key[:-1] in self._alone:
            shared = _folded(words_of(*self._alone[key[:-1]]))
            rest = "_".join(word for word in words_of(key[-1]) if word.casefold() not in shared)
            if not _OTHER_IMAGE.search(rest):
                return self._alone[key[:-1]], rest
        return None, ""


def _find_masks(found: dict[Key, Group]) -> None:
    """a.png beside a.dcm may be a mask or a copy, and a_roi.nii beside a.nii a mask or a crop. Their voxels tell."""
    for key, group in list(found.items()):
        images = group.files["image"]
        scan = found.get((*key[:-1], _DRAWN.sub("", key[-1]))) if key else group
        if scan is None or len({*images, *scan.files["image"]}) != 2 or scan.files["mask"] or not images:
            continue
        if scan is group and len({split_ending(image)[0] for image in images}) > 1:  # channels
            continue
        masks = list(filter(_looks_like_a_mask, {*images, *scan.files["image"]}))
        if len(masks) == 1 and masks[0] in images:
            images.remove(masks[0])
            scan.files["mask"] += masks


def _looks_like_a_mask(file: Path) -> bool:
    with suppress(InputError):
        return not is_dicom(file) and holds_few_values(read_label_map(file).voxels)
    return False


def _find_structures(found: dict[Key, Group], classes: Collection[Key]) -> None:
    """liver.nii.gz beside ct.nii.gz is a mask, if liver is a class."""
    images = [key for key, group in found.items() if key and group.files.get("image")]
    named = {key for key in images if any(_folded(words_of(key[-1]))[-len(name) :] == name for name in classes)}
    owners = _Owners([key for key in found if found[key].files.get("image") and key not in named])
    for key in named:
        if _folded(words_of(owners.of(key)[1])) in classes:
            found[key].files["mask"] += found[key].files.pop("image")


def _follow_references(found: dict[Key, Group], groups: dict[Key, Group]) -> None:
    """A DICOM SEG or an RTSTRUCT names its series, wherever it lies and whatever it is called."""
    drawn = [(key, file) for key, group in found.items() for file in _dicom_segmentations(group)]
    if not drawn:
        return
    from monai_semiweak.data.formats.rtstruct import identifiers

    series = defaultdict(set)
    for key, group in groups.items():
        for identifier in identifiers(group.files["image"][0]):
            series[identifier].add(key)
    for key, file in drawn:
        owners = {min(keys) for identifier in identifiers(file) if len(keys := series[identifier]) == 1}
        if len(owners) == 1:
            found[key].files["mask"].remove(file)
            groups[min(owners)].files["mask"].append(file)


def _dicom_segmentations(group: Group) -> Iterator[Path]:
    return (file for file in group.files.get("mask", []) if ending(file) not in ITK and is_segmentation(file))


def _holds_one_structure(file: Path) -> bool:
    if is_segmentation(file):
        return False
    voxels = read_label_map(file).voxels
    return bool(np.all((voxels == 0) | (voxels == voxels.max())))


def _join_channels(found: dict[Key, Group]) -> None:
    """`a_0000` and `a_0001` are channels of `a`, unless their own labels or a long count show them to be cases."""
    groups = defaultdict(list)
    for key in found:
        if match := re.fullmatch(r"(.+)(?<!slice)(?<!frame)_\d{4}", "".join(key[-1:]), re.IGNORECASE):
            groups[(*key[:-1], match[1])].append(key)
    for case, keys in groups.items():
        counted_from_0 = [key[-1][-4:] for key in keys] == [f"{n:04}" for n in range(min(len(keys), MAX_CHANNELS))]
        if counted_from_0 and all(found[key].files.keys() == {"image"} for key in keys):
            found[case].files["image"] += [file for key in keys for file in found.pop(key).files["image"]]


def name_of(key: Key, images: Sequence[Path]) -> str:
    """A folder's name is said once, even if its files repeat it."""
    name = "_".join(part for part, following in zip(key, (*key[1:], "")) if not _repeats(following, part))
    stems = {split_ending(image)[0] for image in images}
    return min(stems) if name.isdigit() and len(stems) == 1 and name in min(stems) else name  # scan7 says more than 7


def _repeats(name: str, folder: str) -> bool:
    return words_of(name)[: len(words_of(folder))] == words_of(folder)


def _folded(words: Sequence[str]) -> Key:
    return tuple(word.casefold() for word in words)
