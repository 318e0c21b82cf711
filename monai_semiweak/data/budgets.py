"""Nested budgets of annotated slices, drawn from dense labels (the thesis's sections 4.3.2 and 5.3.2)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from monai_semiweak.annotations import Annotation, Region
from monai_semiweak.data.classes_by_slice import survey
from monai_semiweak.data.dataset import Case, Dataset
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

_RUN = 3
_TRIALS = 512


class Slice(NamedTuple):
    case: str
    axis: int
    position: int


def with_slice_budget(dataset: Dataset, count: int, *, seed: int, axis: int | None = None) -> Dataset:
    """The dataset with only `count` annotated slices among its training cases. Validation cases stay as they are.

    With one seed, a smaller budget is part of a larger one. A 2D image is one slice. A volume is sliced across `axis`:
    by default its last, unless another is clearly coarser.
    """
    slices, classes = dense_slices(dataset.cases, axis)
    check_budget(count, len(slices), "slices")
    kept: dict[str, list[Slice]] = {case.name: [] for case in dataset.cases}
    for drawn in sorted(islice(covering_order(classes, seed), count)):
        kept[slices[drawn].case].append(slices[drawn])

    def budgeted(case: Case) -> Case:
        places = [(one.axis, one.position) for one in kept[case.name]]
        signature = case.signature and f"{case.signature} slices={places}"
        return replace(case, load=partial(_load_slices, case, places), signature=signature)

    return replace(dataset, cases=tuple(map(budgeted, dataset.cases)))


def dense_slices(cases: Sequence[Case], axis: int | None) -> tuple[list[Slice], np.ndarray]:
    """The wholly annotated slices, in order of their cases' names, and the classes that each shows, (slices, C)."""
    cases = sorted(cases, key=lambda case: case.name)
    slices, classes = [], []
    for case, contents in zip(cases, survey(cases)):
        across = contents.slicing_axis(axis)
        for position, (*shown, unannotated) in enumerate(contents.slices[across].tolist()):
            if not unannotated:
                slices.append(Slice(case.name, across, position))
                classes.append(shown)
    return slices, np.array(classes, bool)


def check_budget(count: int, available: int, units: str) -> None:
    if not available:
        raise InputError(f"the training data has no wholly annotated {units} to draw from. Give densely labelled data.")
    if not 1 <= count <= available:
        raise InputError(
            f"cannot draw {count} {units}: the training data has {available} wholly annotated ones. "
            f"Ask for 1 to {available}."
        )


def covering_order(classes: np.ndarray, seed: int) -> Iterator[int]:
    """The rows of `classes`, (N, C), in a random order in which each run of three shows every class.

    Where no three can, a run shows as many as it can, and those first that have been shown least.
    """
    rng = np.random.default_rng(seed)
    # Rows that show the same classes are alike to the draw, so its cost does not grow with their number.
    patterns, pattern_of_row, left = np.unique(classes, axis=0, return_inverse=True, return_counts=True)
    pools = [rng.permutation(np.flatnonzero(pattern_of_row.ravel() == pattern)) for pattern in range(len(patterns))]
    times_shown = np.zeros(classes.shape[1])
    while left.any():
        run = _draw_run(patterns, left, times_shown, rng)
        for pattern in sorted(run, key=lambda pattern: -patterns[pattern].sum()):  # a budget may end within a run
            if not left.any():
                return
            if not left[pattern]:  # drawn more often than it has rows
                pattern = rng.choice(len(left), p=left / left.sum())
            left[pattern] -= 1
            times_shown += patterns[pattern]
            yield int(pools[pattern][left[pattern]])


def _draw_run(patterns: np.ndarray, left: np.ndarray, times_shown: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    remaining = np.flatnonzero(left)
    trials = min(_TRIALS, 8 * len(remaining) ** _RUN), _RUN
    # Uniform over the rows first; then over the patterns, which finds a rare class however few rows show it.
    by_row = np.searchsorted(left.cumsum(), rng.integers(left.sum(), size=trials), side="right")
    runs = np.concatenate([by_row, remaining[rng.integers(len(remaining), size=trials)]])
    need = 1 + np.where(times_shown == 0, len(times_shown), 0) + (times_shown.max() - times_shown).astype(int)
    return runs[(patterns[runs].any(axis=1) @ need).argmax()]


def _load_slices(case: Case, places: Sequence[tuple[int, int]]) -> tuple[Scan, Annotation]:
    scan, dense = case.load()
    nothing = Annotation.unlabelled(dense.shape, dense.num_classes)
    if not places:
        return scan, nothing
    index = nothing.index.copy()
    for axis, position in places:
        key = Region.slice(dense.shape, axis, position).key
        index[key] = dense.index[key]
    return scan, replace(nothing, index=index)
