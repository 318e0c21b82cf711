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
        slices: how many are wholly outlined, in a volume that is not dense.
        clicked: the classes of which every structure has its point, in some part of the image.
    """

    drawn: np.ndarray
    presences: Counter[tuple[Kind, int]]
    absent: np.ndarray
    dense: bool
    slices: int
    clicked: frozenset[int]

    @classmethod
    def of(cls, annotation: Annotation) -> Tally:
        table, count = annotation.table, annotation.num_classes
        rows = _count_rows(annotation)
        presences = Counter((presence.kind, presence.label) for presence in annotation.presences)
        drawn = rows[:count] - [presences[Kind.POINT, label] for label in range(count)]
        absent = ~table[(rows > 0) & table[:, 0]].all(0)
        dense = not rows[count:].any()
        slices = 0 if dense or not drawn.any() else _whole_slices(annotation)
        return cls(drawn.clip(0), presences, absent, dense, slices, frozenset(label for label, _ in annotation.clicked))

    @property
    def annotated(self) -> bool:
        return bool(self.drawn.any() or self.absent.any() or self.presences)

    def shows(self, label: int) -> bool:
        return bool(self.drawn[label]) or any(self.presences[kind, label] for kind in Kind)


def _whole_slices(annotation: Annotation) -> int:
    said, axes = annotation.index != annotation.num_classes, range(annotation.index.ndim)
    if min(annotation.shape) == 1:
        return 0
    # A slice from the server has a gap under its dab.
    whole = [said.mean(tuple(other for other in axes if other != axis)) > 0.98 for axis in axes]
    # Where all is outlined but for a class, or but for a slice, the slices of the other axes do not count again.
    counts = [int(one.sum()) for one in whole]
    return counts[-1] if said.mean() > 0.98 else sum(counts)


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
    held_out = f", and {len(dataset.validation)} more to test on while training" if dataset.validation else ""
    channels = f" Each has the channels {', '.join(dataset.channels)}." if len(dataset.channels) > 1 else ""
    lines = [
        f"{counted(len(tallies), 'image')} of {counted(len(patients), 'patient')} to learn from{held_out}.{channels}"
    ]
    if shared := next(((patient, names) for patient, names in patients.items() if len(names) > 1), None):
        lines.append(f"The images of one patient stay together, such as {shared[1][0]} and {shared[1][1]}.")
    slices = sum(tally.slices for tally in tallies)
    partly = "partly outlined" + f" ({counted(slices, 'slice')} in all)" * bool(slices)
    kinds = {
        "fully outlined": sum(tally.dense for tally in tallies),
        partly: sum(tally.drawn.any() and not tally.dense for tally in tallies),
        "with boxes": _cases_with(Kind.BOX, tallies),
        "with points": _cases_with(Kind.POINT, tallies),
        "with a list of what they show": _cases_with(Kind.IMAGE, tallies),
        "with no annotation": sum(not tally.annotated for tally in tallies),
    }
    lines.append("Annotation: " + ", ".join(f"{count} {kind}" for kind, count in kinds.items() if count) + ".")
    return "\n".join(lines + _by_class(dataset.classes, tallies))


def _cases_with(kind: Kind, tallies: Sequence[Tally]) -> int:
    return sum(any(found is kind for found, _ in tally.presences) for tally in tallies)


def _by_class(classes: Classes, tallies: Sequence[Tally]) -> list[str]:
    labels = range(len(classes))
    presences = sum((tally.presences for tally in tallies), Counter())
    columns = {
        "images": [sum(tally.shows(label) for tally in tallies) for label in labels],
        "voxels outlined": [sum(tally.drawn[label] for tally in tallies) for label in labels],
        "boxes": [presences[Kind.BOX, label] for label in labels],
        "points": [presences[Kind.POINT, label] for label in labels],
        "listed": [presences[Kind.IMAGE, label] for label in labels],
    }
    cells = [[title, *(f"{n:,}" for n in counts)] for title, counts in columns.items() if any(counts)]
    names = ["structure", *classes.names]
    cells = [[cell.rjust(max(map(len, column))) for cell in column] for column in cells]
    return ["  " + "  ".join([name.ljust(max(map(len, names))), *row]) for name, *row in zip(names, *cells)]
