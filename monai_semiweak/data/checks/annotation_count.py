"""How much annotation a set of cases holds, by class and by kind."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monai_semiweak.annotations import Annotation, Kind
from monai_semiweak.data.dataset import Classes, Dataset
from monai_semiweak.log import counted

_CHUNK = 1 << 20  # np.bincount widens what it counts to 64 bits


@dataclass(frozen=True)
class Tally:
    """One case's annotation, in numbers.

    Attributes:
        drawn: for each class, its voxels in masks and scribbles.
        presences: how many there are of each (kind, class).
        absent: for each class, whether it is ruled out at some voxel that may be class 0, the background.
        dense: whether masks cover the image.
    """

    drawn: np.ndarray
    presences: Counter[tuple[Kind, int]]
    absent: np.ndarray
    dense: bool

    @classmethod
    def of(cls, annotation: Annotation) -> Tally:
        table, count = annotation.table, annotation.num_classes
        rows = _count_rows(annotation)
        presences = Counter((presence.kind, presence.label) for presence in annotation.presences)
        drawn = rows[:count] - [presences[Kind.POINT, label] for label in range(count)]
        absent = ~table[(rows > 0) & table[:, 0]].all(0)
        return cls(drawn.clip(0), presences, absent, dense=not rows[count:].any())

    @property
    def annotated(self) -> bool:
        return bool(self.drawn.any() or self.absent.any() or self.presences)

    def shows(self, label: int) -> bool:
        return bool(self.drawn[label]) or any(self.presences[kind, label] for kind in Kind)


def _count_rows(annotation: Annotation) -> np.ndarray:
    index, rows = annotation.index, len(annotation.table)
    if not any(index.strides):  # an unlabelled image is one value, broadcast
        return np.bincount([index.flat[0]], minlength=rows) * index.size
    flat = index.ravel("K")
    return np.sum([np.bincount(flat[i : i + _CHUNK], minlength=rows) for i in range(0, flat.size, _CHUNK)], 0)


def summarise(dataset: Dataset, tallies: Sequence[Tally]) -> str:
    """`tallies` are those of the training cases."""
    patients: dict[str, list[str]] = {}
    for case in dataset.cases:
        patients.setdefault(case.patient, []).append(case.name)
    held_out = f", and {len(dataset.validation)} for validation" if dataset.validation else ""
    lines = [
        f"{counted(len(tallies), 'training case')} of {counted(len(patients), 'patient')}{held_out}; "
        f"channels: {', '.join(dataset.channels)}"
    ]
    if shared := next(((patient, names) for patient, names in patients.items() if len(names) > 1), None):
        lines.append(f"Cases of one patient stay together, such as {shared[1][0]} and {shared[1][1]} ({shared[0]})")
    kinds = {
        "densely labelled": sum(tally.dense for tally in tallies),
        "partly labelled (slices, scribbles)": sum(tally.drawn.any() and not tally.dense for tally in tallies),
        "with boxes": _cases_with(Kind.BOX, tallies),
        "with points": _cases_with(Kind.POINT, tallies),
        "with image-level labels": _cases_with(Kind.IMAGE, tallies),
        "unlabelled": sum(not tally.annotated for tally in tallies),
    }
    lines.append("Cases: " + ", ".join(f"{count} {kind}" for kind, count in kinds.items() if count))
    return "\n".join(lines + _by_class(dataset.classes, tallies))


def _cases_with(kind: Kind, tallies: Sequence[Tally]) -> int:
    return sum(any(found is kind for found, _ in tally.presences) for tally in tallies)


def _by_class(classes: Classes, tallies: Sequence[Tally]) -> list[str]:
    labels = range(len(classes))
    presences = sum((tally.presences for tally in tallies), Counter())
    columns = {
        "cases": [sum(tally.shows(label) for tally in tallies) for label in labels],
        "drawn voxels": [sum(tally.drawn[label] for tally in tallies) for label in labels],
        "boxes": [presences[Kind.BOX, label] for label in labels],
        "points": [presences[Kind.POINT, label] for label in labels],
        "image-level": [presences[Kind.IMAGE, label] for label in labels],
    }
    cells = [[title, *(f"{n:,}" for n in counts)] for title, counts in columns.items() if any(counts)]
    names = ["class", *classes.names]
    cells = [[cell.rjust(max(map(len, column))) for cell in column] for column in cells]
    return ["  " + "  ".join([name.ljust(max(map(len, names))), *row]) for name, *row in zip(names, *cells)]
