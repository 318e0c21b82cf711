"""Which files make up which case."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path

from monai_semiweak.data.formats.files import ENDINGS, is_dicom_slice, is_segmentation, list_images, split_ending
from monai_semiweak.data.formats.guards import reading
from monai_semiweak.data.formats.images import format_module
from monai_semiweak.errors import InputError

_NUMBERED = re.compile(r"(.+)_([0-9]{4})")
_FEW = 8  # a longer run of numbers than the model has channels, and than this, counts cases


def find_scans(path: Path, num_channels: int) -> dict[str, tuple[Path, ...]]:
    """The cases in a file, a DICOM folder or a folder of either, by name, each with its channels' paths in order.

    A case may come with too few or too many channels: the caller compares the count after reading, so that one
    bad case does not stop the rest. A case with a gap in its channels always has too few.
    """
    paths = _candidates(path, num_channels)
    by_stem: dict[str, Path] = {}
    for file in paths:
        stem = split_ending(file)[0]
        if by_stem.setdefault(stem, file) != file:
            raise _clash(stem, by_stem[stem], file)
    groups: dict[str, dict[int, Path]] = defaultdict(dict)
    for stem, file in by_stem.items():
        if match := _NUMBERED.fullmatch(stem):
            groups[match[1]][int(match[2])] = file
    groups = {name: group for name, group in groups.items() if _are_channels(group, num_channels, len(groups) > 1)}
    grouped = {file for group in groups.values() for file in group.values()}
    cases: dict[str, tuple[Path, ...]] = {stem: (file,) for stem, file in by_stem.items() if file not in grouped}
    for name, group in groups.items():
        if name in cases:
            raise _clash(name, cases[name][0], group[min(group)])
        cases[name] = tuple(group[number] for number in sorted(group))
    if path.is_file():
        return {name: files for name, files in cases.items() if path in files}
    return dict(sorted(cases.items()))


def _candidates(path: Path, num_channels: int) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_file():
        format_module(path)  # refuses an unknown format
        prefix = _prefix(path)
        siblings = list_images(path.parent) if prefix and num_channels > 1 else []
        return sorted({path, *(file for file in siblings if _prefix(file) == prefix)})
    images = list_images(path)
    slices = set(filter(is_dicom_slice, path.iterdir()))
    if slices and len(slices) >= len(set(images) - slices):  # a series may have a few labels or previews beside it
        if other := next((file for file in images if file.is_dir()), None):
            raise InputError(f"{path} holds both DICOM files and the series {other.name}. Give each series a folder.")
        return [path if path.name not in ("", "..") else path.resolve()]
    images = [file for file in images if not is_segmentation(file)]  # Slicer saves them beside their scans
    if not images:
        raise InputError(
            f"{path} holds no images. Give the folder that they lie in directly: "
            f"DICOM folders, or files ending in {', '.join(ENDINGS)}."
        )
    return images


def _prefix(path: Path) -> str | None:
    match = _NUMBERED.fullmatch(split_ending(path)[0])
    return match[1] if match else None


def _are_channels(group: dict[int, Path], num_channels: int, among_others: bool) -> bool:
    """Whether the numbers that end these names are channel numbers, rather than a scanner's or camera's count."""
    highest = max(group)
    if highest == 0:
        return True
    surplus = (among_others or num_channels > 1) and highest < _FEW and len(group) == highest + 1
    return (highest < num_channels or surplus) and not _holds_all_channels(group[highest], num_channels)


def _holds_all_channels(path: Path, num_channels: int) -> bool:
    try:
        with reading(path):
            return num_channels > 1 and format_module(path).count_channels(path) == num_channels
    except InputError:  # reading the case will say so, without stopping the others
        return False


def _clash(name: str, one: Path, other: Path) -> InputError:
    return InputError(f"Both {one} and {other} claim the case '{name}'. Remove or rename one.")
