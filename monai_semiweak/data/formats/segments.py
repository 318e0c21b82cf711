"""Named segments that may overlap, as Slicer and DICOM SEG keep them, merged into one map."""

from __future__ import annotations

import colorsys
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats.dtypes import integer_type
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

_GOLDEN = 0.618034  # steps of it round the colour wheel keep any number of hues apart


@dataclass(frozen=True, eq=False)
class Segments:
    """`mask(n)` gives the voxels of the segment `names[n]`, whose number in the file is `values[n]`."""

    path: Path
    names: Sequence[str]
    values: Sequence[int]
    mask: Callable[[int], np.ndarray]
    shape: tuple[int, ...]
    affine: np.ndarray

    @property
    def distinct_values(self) -> Sequence[int]:
        """The file's own numbers, or 1, 2, ... where its layers repeat them."""
        return self.values if len(set(self.values)) == len(self.values) else range(1, len(self.names) + 1)

    def renamed(self, names: Mapping[str, str | None]) -> Segments:
        """Without those whose new name is None."""
        kept = [(n, new) for n, name in enumerate(self.names) if (new := new_name(name, names)) is not None]
        values = [self.values[n] for n, _ in kept]
        return replace(self, names=[new for _, new in kept], values=values, mask=lambda n: self.mask(kept[n][0]))

    def label_map(self) -> Scan:
        """A later segment covers an earlier one."""
        values = self.distinct_values
        merged = np.zeros(self.shape, integer_type(min([0, *values]), max([0, *values])), order="F")
        for n, value in enumerate(values):
            merged[self.mask(n)] = value
        return Scan(merged[None], self.affine, self.path)

    def class_numbers(self, classes: Classes, priority: Sequence[str], empty: int) -> Scan:
        """Segments as the classes of their names, and `empty` elsewhere. In an overlap the first in `priority` wins."""
        ranked = [self._class_of(name, classes, "The priority list") for name in priority]
        rank = np.array([ranked.index(n) if n in ranked else len(ranked) for n in range(len(classes))])
        drawn = [
            n for n in range(len(self.names)) if match_name(self.names[n], classes) is not None or self.mask(n).any()
        ]
        numbers = {n: self._class_of(self.names[n], classes, str(self.path)) for n in drawn}
        unpainted = len(classes)
        merged = np.full(self.shape, unpainted, np.min_scalar_type(unpainted + 1), order="F")
        for n, number in sorted(numbers.items(), key=lambda item: rank[item[1]]):
            mask = self.mask(n).T  # transposed, the arrays are walked in the order of their memory
            under = merged.T[mask]
            for other in np.unique(under[(under != unpainted) & (under != number)]):
                if rank[other] == rank[number]:
                    raise InputError(
                        f"In {self.path}, '{classes.names[other]}' and '{classes.names[number]}' overlap in "
                        f"{np.count_nonzero(under == other):,} voxel(s). Remove the overlap, or give a priority: "
                        "a list of class names, of which the earlier wins."
                    )
            merged.T[mask] = np.where(under == unpainted, number, under)
        merged[merged == unpainted] = empty
        return Scan(merged[None], self.affine, self.path)

    @staticmethod
    def _class_of(name: str, classes: Classes, where: str) -> int:
        number = match_name(name, classes)
        if number is None:
            raise InputError(
                f"{where} names the segment '{name}', which is none of the classes ({', '.join(classes.names)}). "
                "Rename it, declare a class of that name, or say under segments which class it is, if any."
            )
        return number


def segment_colour(n: int) -> tuple[float, float, float]:
    return colorsys.hsv_to_rgb(n * _GOLDEN % 1, 0.65, 0.9)


def match_name(name: str, classes: Classes) -> int | None:
    """The class that a segment's name means, whatever its letter case, spaces, hyphens and underscores."""
    if name in classes.names:
        return classes.names.index(name)
    matches = [n for n, other in enumerate(classes.names) if _plain(other) == _plain(name)]
    return matches[0] if len(matches) == 1 else None


def new_name(name: str, names: Mapping[str, str | None]) -> str | None:
    return next((new for old, new in names.items() if _plain(old) == _plain(name)), name)


def _plain(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").replace("-", " ").split())
