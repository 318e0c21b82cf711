"""Each case beside the others: its flags, and how soon it should be looked at."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from monai_semiweak.engine.inference.review.case import Case

# It takes this many cases to say what is usual among them.
LEAST_CASES = 5
# A size is far from the others' at this many of their standard deviations, and this factor, on a logarithmic scale.
DEVIATIONS, FACTOR = 3, 1.5
# A structure is scattered if this share lies in small pieces, while in three quarters of the cases far less does.
SCATTERED, WHOLE = 0.1, 0.02


class Flag(Enum):
    """The kinds of flag, as they are counted."""

    UNLIKE = "unlike the training scans"
    MISSING = "with a structure missing"
    SIZE = "with a size far from the others'"
    PIECES = "with a structure in scattered pieces"


@dataclass(frozen=True)
class Row:
    """Rank 1 is the likeliest to be wrong."""

    rank: int
    case: Case
    flags: tuple[tuple[Flag, str], ...]

    @property
    def words(self) -> list[str]:
        return [text for _, text in self.flags] + ["kept as corrected"] * (self.case.confidence is None)


@dataclass(frozen=True, eq=False)
class Usual:
    """For each class, how it is in most cases: how often found, its log size, and whether it is in one piece."""

    found: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    whole: np.ndarray

    @classmethod
    def of(cls, cases: Sequence[Case]) -> Usual:
        """Scans that are unlike the training scans have no say, unless they are most."""
        alike = [case for case in cases if not case.differences]
        cases = alike if 2 * len(alike) >= len(cases) else cases
        sizes, scattered = np.array([[case.sizes, case.scattered] for case in cases]).transpose(1, 2, 0)
        centre, spread = np.full((2, len(sizes)), np.nan)
        whole = np.zeros(len(sizes), bool)
        for column, found in enumerate(sizes > 0):
            if found.sum() >= LEAST_CASES:
                logs = np.log(sizes[column, found])
                centre[column] = np.median(logs)
                spread[column] = 1.4826 * np.median(abs(logs - centre[column]))
                whole[column] = np.quantile(scattered[column, found], 0.75) < WHOLE
        # As if one more case had shown every structure, so that a case on its own is expected to.
        found = ((sizes > 0).sum(1) + 1) / (len(cases) + 1)
        return cls(found, centre, np.maximum(spread, np.log(FACTOR) / DEVIATIONS), whole)

    def excess(self, case: Case) -> np.ndarray:
        """The log of each size over the usual one. It is 0 where either is not known."""
        sizes = np.array(case.sizes)
        return np.nan_to_num(np.log(np.where(sizes > 0, sizes, np.nan)) - self.centre)


def ranked(cases: Sequence[Case], names: Sequence[str]) -> list[Row]:
    """Scans that are unlike the training scans come first, and corrected ones last. `names` are the structures'."""
    usual = {unit: Usual.of([case for case in cases if case.unit == unit]) for unit in {case.unit for case in cases}}

    def order(case: Case) -> tuple:
        return case.confidence is None, not case.differences, _quality(case, usual[case.unit]), case.name

    return [
        Row(rank, case, tuple(_flags(case, usual[case.unit], names)))
        for rank, case in enumerate(sorted(cases, key=order), 1)
    ]


def _quality(case: Case, usual: Usual) -> float:
    """A guess at the mean Dice. A missing structure may be right only where most cases lack it."""
    expected = np.multiply(case.confidence or 1, 1 - usual.whole * case.scattered / 2)
    # A size that is flagged is more likely wrong than rare, and a wrong size bounds Dice.
    beyond = np.nan_to_num(abs(usual.excess(case)) - DEVIATIONS * usual.spread).clip(0)
    if_found, if_missing = expected * 2 / (1 + np.exp(beyond)), (1 - 2 * usual.found).clip(0)
    return float(np.where(np.array(case.sizes) > 0, if_found, if_missing).mean())


def _flags(case: Case, usual: Usual, names: Sequence[str]) -> Iterator[tuple[Flag, str]]:
    if case.differences:
        yield Flag.UNLIKE, f"{Flag.UNLIKE.value}: {', and '.join(case.differences)}"
    if missing := [name for name, size in zip(names, case.sizes) if not size]:
        yield Flag.MISSING, f"missing: {', '.join(missing)}"
    measure = "volume" if case.unit == "ml" else "area" if case.unit == "mm2" else "size"
    for name, excess, spread, scattered in zip(names, usual.excess(case), usual.spread, usual.whole * case.scattered):
        if abs(excess) > DEVIATIONS * spread:
            ratio = f"{np.exp(excess):.1f} times" if excess > 0 else f"{max(np.exp(excess), 0.01):.0%} of"
            yield Flag.SIZE, f"{measure} of {name} far from the others': {ratio} their median"
        if scattered > SCATTERED:
            yield Flag.PIECES, f"{scattered:.0%} of {name} lies in separate pieces"
