"""Grouping files into cases by their names alone."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from scripts.data.formats.files import split_ending
from scripts.errors import InputError

_NUMBERED = re.compile(r"(.+)_([0-9]{4})")
_FEW = 8  # a longer run of numbers than the model has channels, and than this, counts cases


def group_cases(
    files: Iterable[Path], num_channels: int, holds_all_channels: Callable[[Path], bool]
) -> dict[str, tuple[Path, ...]]:
    """By name, each case's files in the order of its channels: `a_0000.nii.gz` and `a_0001.nii.gz` give `a`."""
    by_stem: dict[str, Path] = {}
    for file in files:
        stem = split_ending(file)[0]
        if by_stem.setdefault(stem, file) != file:
            raise _clash(stem, by_stem[stem], file)
    numbered: dict[str, dict[int, Path]] = defaultdict(dict)
    for stem, file in by_stem.items():
        if match := _NUMBERED.fullmatch(stem):
            numbered[match[1]][int(match[2])] = file
    groups = {
        name: group
        for name, group in numbered.items()
        if _are_channels(group, num_channels, len(numbered) > 1, holds_all_channels)
    }
    grouped = {file for group in groups.values() for file in group.values()}
    cases: dict[str, tuple[Path, ...]] = {stem: (file,) for stem, file in by_stem.items() if file not in grouped}
    for name, group in groups.items():
        if name in cases:
            raise _clash(name, cases[name][0], group[min(group)])
        cases[name] = tuple(group[number] for number in sorted(group))
    return dict(sorted(cases.items()))


def channel_prefix(path: Path) -> str | None:
    """The `a` of `a_0001.nii.gz`, which the files of its other channels share."""
    match = _NUMBERED.fullmatch(split_ending(path)[0])
    return match[1] if match else None


def _are_channels(
    group: dict[int, Path], num_channels: int, among_others: bool, holds_all_channels: Callable[[Path], bool]
) -> bool:
    """Whether the numbers that end these names are channel numbers, rather than a scanner's or camera's count."""
    highest = max(group)
    if highest == 0:
        return True
    surplus = (among_others or num_channels > 1) and highest < _FEW and len(group) == highest + 1
    return (highest < num_channels or surplus) and not (num_channels > 1 and holds_all_channels(group[highest]))


def _clash(name: str, one: Path, other: Path) -> InputError:
    return InputError(f"Both {one} and {other} claim the case '{name}'. Remove or rename one.")
