"""A training set, whatever layout it came from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from monai_semiweak.annotations import Annotation
from monai_semiweak.data.scan import Scan


@dataclass(frozen=True)
class Classes:
    """Class number n is called `names[n]` and is stored as `values[n]` in the user's files.

    Class 0 is the background, unless `background` is false.
    """

    names: tuple[str, ...]
    values: tuple[int, ...]
    background: bool = True

    def __len__(self) -> int:
        return len(self.names)

    @property
    def foreground(self) -> range:
        return range(int(self.background), len(self))


@dataclass(frozen=True)
class Case:
    """One scan and its annotation, read on demand.

    Attributes:
        load: gives the scan, and the annotation on the scan's grid.
        patient: cases that share one are never split apart.
        signature: changes whenever `load` would give something else. A case without one is never taken from a cache.
    """

    name: str
    load: Callable[[], tuple[Scan, Annotation]]
    patient: str
    signature: str | None = None


@dataclass(frozen=True)
class Dataset:
    """`cases` are trained on. `validation` cases only ever choose a checkpoint and give a score.

    `unused` says, in sentences, which files lie beside the data and are not part of it.
    """

    classes: Classes
    channels: tuple[str, ...]
    cases: tuple[Case, ...]
    validation: tuple[Case, ...] = ()
    unused: tuple[str, ...] = ()
