"""Pairing the files of a layout by case, and noting what does not pair."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from monai_semiweak.data.formats import list_images, split_ending

Problems = dict[str, str]  # by case


def one_each(claims: Iterable[tuple[str, str, Path]], problems: Problems) -> dict[str, dict[str, Path]]:
    """(case, role, file) triples by case and role. A second file in one role is a problem."""
    cases: dict[str, dict[str, Path]] = defaultdict(dict)
    for name, role, file in claims:
        if (first := cases[name].setdefault(role, file)) != file:
            problems[name] = f"both {first} and {file} claim this case. Remove or rename one."
    return dict(cases)


def numbered_channels(images: list[Path], count: int, problems: Problems) -> dict[str, list[Path]]:
    """By case, the files `case_0000`, `case_0001` and so on, or the one file `case`."""

    # A number that no first or second channel comes with counts cases, as in la_0017.
    with_channels = {stem[:-5] for file in images if (stem := split_ending(file)[0]).endswith(("_0000", "_0001"))}

    def claim(file: Path) -> tuple[str, str, Path]:
        stem = split_ending(file)[0]
        match = re.fullmatch(r"(.+)_(\d{4})", stem)
        return (match[1], match[2], file) if match and match[1] in with_channels else (stem, "0000", file)

    expected = [f"{channel:04}" for channel in range(count)]
    cases = {}
    for name, files in one_each(map(claim, images), problems).items():
        cases[name] = [files[number] for number in sorted(files)]
        # A single file may hold all the channels, which only reading it shows.
        if sorted(files) not in (expected, ["0000"]):
            problems[name] = (
                f"{cases[name][0].parent} has its channels {', '.join(sorted(files))}, but dataset.json asks for "
                f"{', '.join(expected)}. Each case needs exactly those."
            )
    return cases


def images_in(folder: Path) -> list[Path]:
    return list_images(folder) if folder.is_dir() else []
