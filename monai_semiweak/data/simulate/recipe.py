"""Weak annotation simulated from dense labels, as in the thesis's experiments (sections 4.3.2, 6.3 and 6.4.2)."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from monai_semiweak.annotations import Annotation, AnnotationBuilder, Region, derive
from monai_semiweak.data.budgets import check_budget, covering_order, dense_slices
from monai_semiweak.data.classes_by_slice import survey
from monai_semiweak.data.dataset import Case, Classes, Dataset
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

KINDS = ("mask", "scribble", "box", "point", "image", "unlabelled")  # strongest first
MIXED = ("box", "point", "image", "unlabelled")
_SPELLINGS = {"masks": "mask", "scribbles": "scribble", "boxes": "box", "points": "point", "unlabeled": "unlabelled"}


def weak_kinds(text: str) -> tuple[str, ...]:
    """The kinds in a text such as `box, point`, `boxes + points` or `mixed`, in one order whatever the text's."""
    words = text.replace(",", " ").replace("+", " ").lower().split()
    return tuple(
        sorted({kind for word in words for kind in (MIXED if word == "mixed" else [_SPELLINGS.get(word, word)])})
    )


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """What to annotate. With one seed, a smaller budget is part of a larger one, and the rest keep their weak kinds.

    Attributes:
        slices, cases, acr: the budget, in slices, in whole cases, or as the Annotation Compression Ratio (II.37) of
            slices (of cases with `in_3d`). Give at most one. A 2D image is one slice.
        strongest: the kind of annotation that the budget buys.
        weak: the kinds that are spread evenly over what the budget leaves. With none, that is unlabelled.
        in_3d: annotate a volume as a whole, and not slice by slice.
        axis: the axis to slice across, as in `with_slice_budget`.
    """

    slices: int | None = None
    cases: int | None = None
    acr: float | None = None
    strongest: str = "mask"
    weak: Sequence[str] = ()
    in_3d: bool = False
    axis: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        budgets = [budget for budget in (self.slices, self.cases, self.acr) if budget is not None]
        if len(budgets) > 1 or not all(budget >= 1 for budget in budgets):
            raise InputError("give at most one of slices, cases and acr, and make it 1 or more")
        if self.strongest not in KINDS[:-1]:
            raise InputError(f"the strongest kind must be one of {', '.join(KINDS[:-1])}, not {self.strongest!r}")
        weaker = KINDS[KINDS.index(self.strongest) + 1 :]
        if wrong := [kind for kind in self.weak if kind not in weaker]:
            raise InputError(f"{wrong[0]!r} is not a weaker kind than {self.strongest}. Use {', '.join(weaker)}.")
        if not budgets and (self.strongest != "mask" or set(self.weak) <= {"unlabelled"}):
            raise InputError("give a budget for the strongest kind (slices, cases or acr), or weak kinds alone")


class Task(NamedTuple):
    """One kind of annotation on the slice at `position` across `axis` or, with no position, on a whole image."""

    kind: str
    axis: int
    position: int | None = None


class Statement(NamedTuple):
    """All the boxes, points or present classes in the part of an image that a task is about."""

    task: Task
    within: Region
    marks: list[tuple[int, Region]]


@dataclass(frozen=True, eq=False)
class Simulated:
    """One case's annotation as a person would hand it in. `drawn` holds masks and scribbles, and C elsewhere."""

    drawn: np.ndarray
    statements: list[Statement] = field(default_factory=list)

    def annotation(self, classes: Classes) -> Annotation:
        builder = AnnotationBuilder(self.drawn.shape, len(classes), background=classes.background).mask(self.drawn)
        for task, within, marks in self.statements:
            if task.kind == "box":
                builder.boxes(marks, exhaustive=True, within=within)
            elif task.kind == "point":
                builder.points([(label, voxel.start) for label, voxel in marks], exhaustive=True, within=within)
            else:
                builder.image_labels([label for label, _ in marks], within=within)
        return builder.build()


def simulate(dataset: Dataset, recipe: Recipe) -> Dataset:
    """The dataset with its training cases annotated by `recipe`. Cases stay lazy, and validation cases as they are."""
    tasks = assign(dataset.cases, recipe)

    def simulated(case: Case) -> Case:
        digest = hashlib.sha256(repr((case.signature, tasks[case.name])).encode()).hexdigest()
        load = partial(_load, case, tasks[case.name], dataset.classes)
        return replace(case, load=load, signature=case.signature and digest)

    return replace(dataset, cases=tuple(map(simulated, dataset.cases)))


def assign(cases: Sequence[Case], recipe: Recipe) -> dict[str, list[Task]]:
    """Each case's tasks. Only what is wholly annotated gets any."""
    tasks: dict[str, list[Task]] = {case.name: [] for case in cases}
    budget_in_cases = recipe.cases is not None or (recipe.in_3d and recipe.slices is None)
    if not budget_in_cases:
        slices, classes = dense_slices(cases, recipe.axis)
        count = _count(recipe.slices, recipe.acr, len(slices), "slices")
        for drawn, kind in _deal(classes, count, replace(recipe, weak=()) if recipe.in_3d else recipe):
            tasks[slices[drawn].case].append(Task(kind, slices[drawn].axis, slices[drawn].position))
    if budget_in_cases or (recipe.in_3d and recipe.weak):
        cases = sorted(cases, key=lambda case: case.name)
        dense = [(case.name, contents) for case, contents in zip(cases, survey(cases)) if contents.dense]
        count = _count(recipe.cases, recipe.acr, len(dense), "cases")
        for drawn, kind in _deal(np.array([contents.classes for _, contents in dense]), count, recipe):
            name, contents = dense[drawn]
            axis = contents.slicing_axis(recipe.axis)
            positions = [None] if recipe.in_3d else range(len(contents.slices[axis]))
            tasks[name] += [Task(kind, axis, position) for position in positions]
    # Weaker kinds come first, so that a mask is drawn over the scribbles of a whole volume.
    return {name: sorted(own, key=lambda task: (-KINDS.index(task.kind), task)) for name, own in tasks.items()}


def count_kinds(tasks: dict[str, list[Task]]) -> Counter[tuple[str, bool]]:
    """How many tasks there are of each kind, and whether those are about whole volumes."""
    return Counter((task.kind, task.position is None) for own in tasks.values() for task in own)


def carry_out(tasks: Sequence[Task], dense: Annotation, classes: Classes, spacing: np.ndarray) -> Simulated:
    """The background gets scribbles and points too, as nothing else would mark it; it gets no boxes."""
    result, everything = Simulated(np.full_like(dense.index, len(classes))), range(len(classes))
    for task in tasks:
        whole = task.position is None
        within = Region.whole(dense.shape) if whole else Region.slice(dense.shape, task.axis, task.position or 0)
        labels = dense.index[within.key]
        if task.kind == "mask":
            result.drawn[within.key] = labels
        elif task.kind == "scribble":
            result.drawn[within.key] = derive.scribbles(labels, everything, len(classes), axis=task.axis)
        else:
            if task.kind == "box":
                marks = derive.boxes(labels, classes.foreground)
            elif task.kind == "point":
                marks = [(label, Region.voxel(voxel)) for label, voxel in derive.points(labels, everything, spacing)]
            else:
                present = derive.image_labels(labels, classes.foreground)
                marks = [(label, Region.whole(within.shape)) for label in present]
            origin = [-start for start in within.start]
            marks = [(label, region.relative_to(origin)) for label, region in marks]
            result.statements.append(Statement(task, within, marks))
    return result


def _count(count: int | None, acr: float | None, available: int, units: str) -> int:
    check_budget(count or 1, available, units)
    return max(1, round(available / acr)) if acr else count or 0


def _deal(classes: np.ndarray, count: int, recipe: Recipe) -> Iterator[tuple[int, str]]:
    """The rows of `classes` that get annotation, each with its kind."""
    order = covering_order(classes, recipe.seed)
    yield from ((row, recipe.strongest) for row in islice(order, count))
    if not recipe.weak:
        return
    # Dealt in shuffled rounds from the order's end, so the kinds stay even and in place whatever the budget takes.
    kinds, rng = sorted(set(recipe.weak), key=KINDS.index), np.random.default_rng([recipe.seed, 1])
    rounds = rng.permuted(np.tile(np.arange(len(kinds)), (len(classes) // len(kinds) + 1, 1)), axis=1)
    for row, dealt in zip(reversed(list(order)), rounds.flat):
        if kinds[dealt] != "unlabelled":
            yield row, kinds[dealt]


def _load(case: Case, tasks: Sequence[Task], classes: Classes) -> tuple[Scan, Annotation]:
    scan, dense = case.load()
    if not tasks:
        return scan, Annotation.unlabelled(scan.shape, len(classes))
    return scan, carry_out(tasks, dense, classes, scan.spacing).annotation(classes)
