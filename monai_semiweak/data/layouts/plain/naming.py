"""Giving the values and segments of the masks their classes."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats.segments import match_name, new_name
from monai_semiweak.data.layouts.listing import abridged
from monai_semiweak.data.layouts.plain.answers import items_of
from monai_semiweak.data.manifest.fields import did_you_mean
from monai_semiweak.errors import InputError

_UNNAMED = re.compile(r"(?i)(?:class|segment)_(-?\d+)")  # ours, and Slicer's
_UNANNOTATED = ("unannotated", "ignore")


@dataclass
class Naming:
    """The manifest's keys of these names."""

    classes: dict[str, int] = field(default_factory=lambda: {"background": 0})
    unannotated: list[int] = field(default_factory=list)
    segments: dict[str, str | None] = field(default_factory=dict)
    scribble_background: int | None = None

    def class_of(self, name: str) -> str | None:
        """For a segment's name. None if it is left out, or is no class."""
        renamed, known = new_name(name, self.segments), Classes(tuple(self.classes), ())
        number = None if renamed is None else match_name(renamed, known)
        return None if number is None else known.names[number]

    def is_new(self, name: str) -> bool:
        return self.class_of(name) is None and new_name(name, self.segments) is not None

    @property
    def unnamed(self) -> list[str]:
        return list(filter(_UNNAMED.fullmatch, self.classes))

    def extend(self, values: Collection[int], names: Sequence[str]) -> None:
        """With a class for each value and name that it does not know."""
        new = set(values) - {*self.classes.values(), *self.unannotated, self.scribble_background}
        self.unannotated += _likely_unannotated(new, self.classes.values())
        self.classes |= {f"class_{value}": value for value in sorted(new - set(self.unannotated))}
        for name in names:
            if self.is_new(name):
                self.classes[name] = self.free_value()

    def free_value(self) -> int:
        taken = {*self.classes.values(), *self.unannotated, self.scribble_background}
        return next(value for value in itertools.count(1) if value not in taken)


def named_as(text: str, values: Collection[int], names: Sequence[str], old: Naming) -> Naming:
    """From what a user typed, such as `liver,tumour`, `liver=1,tumour=4` or `liver=Segment_1`.

    Bare names go to the values in rising order, and choose among the segments.
    """
    naming = Naming(unannotated=list(old.unannotated), scribble_background=old.scribble_background)
    structures: dict[str, int | None] = {}
    for item in items_of(text):
        name, _, meaning = (part.strip() for part in item.partition("="))
        value = _number(meaning)
        if not name or (value is None and name.casefold() in _UNANNOTATED) or re.search(r":\s*\d+$", name):
            raise InputError(f"--classes: {item!r} is not understood. Write NAME,NAME or NAME=VALUE,NAME=VALUE.")
        if name.casefold() in _UNANNOTATED and value is not None:
            naming.unannotated = sorted({*naming.unannotated, value})
        elif name.casefold() == "background":
            naming.classes["background"] = value or 0
        elif meaning and value is None:
            if all(new_name(segment, {meaning: None}) for segment in names):
                raise InputError(f"--classes: no mask has a segment {meaning!r}.{did_you_mean(meaning, names)}")
            naming.segments[meaning] = name
            structures.setdefault(name, None)
        elif structures.setdefault(name, value) != value or items_of(text).count(item) > 1:
            raise InputError(f"--classes: {name!r} is given twice.")
    if not structures:
        raise InputError("--classes: name at least one structure, as in --classes liver,tumour.")
    naming.unannotated = [value for value in naming.unannotated if value not in structures.values()]
    _give_values(naming, structures, set(values), old)
    _choose_segments(naming, list(structures), names, old)
    _refuse_slips(naming, [name for name in structures if naming.classes[name] not in values], names)
    return naming


def _give_values(naming: Naming, structures: dict[str, int | None], values: set[int], old: Naming) -> None:
    bare = [name for name, value in structures.items() if value is None]
    free = values - {*structures.values(), *naming.classes.values(), *naming.unannotated, naming.scribble_background}
    if len(free) != len(bare):
        likely = _likely_unannotated(free, filter(None, structures.values()))
        naming.unannotated, free = [*naming.unannotated, *likely], free - set(likely)
    given = {name: value for name, value in structures.items() if value is not None}
    if not values:  # earlier predictions hold the values that these classes have had
        given |= {
            name: old.classes[name] for name in bare if name in old.classes and old.classes[name] not in given.values()
        }
    elif len(free) == len(bare):
        given |= dict(zip(bare, sorted(free)))
    elif not free <= {n for n, name in enumerate(structures, 1) if name in bare}:
        raise InputError(
            f"The masks hold the values {abridged([str(value) for value in sorted(values)], 20)}, which does not fit "
            f"--classes {','.join(structures)}. Give each value a name, as in --classes {next(iter(structures))}="
            f"{min(values)}. A value that marks what nobody outlined is given as unannotated={max(values)}."
        )
    else:
        given |= {name: n for n, name in enumerate(structures, 1) if name in bare}
    naming.classes |= given
    for name in structures:
        naming.classes[name] = naming.classes.pop(name) if name in given else naming.free_value()


def _choose_segments(naming: Naming, structures: list[str], names: Sequence[str], old: Naming) -> None:
    for name in filter(naming.is_new, names):
        numbered = _UNNAMED.fullmatch(name)
        if old.class_of(name) in structures:
            naming.segments[name] = old.class_of(name)
        elif numbered and 0 < int(numbered[1]) <= len(structures):
            naming.segments[name] = structures[int(numbered[1]) - 1]
        else:
            naming.segments[name] = None


def _refuse_slips(naming: Naming, structures: list[str], names: Sequence[str]) -> None:
    """A class that no mask has, beside a segment that no class has, is most likely misspelt."""
    others = [name for name, new in naming.segments.items() if new is None]
    for name in structures:
        if others and name not in map(naming.class_of, names):
            raise InputError(
                f"--classes: no mask has a structure called {name!r}.{did_you_mean(name, others)} They have "
                f"{abridged(others, 40)}. To rename one, write --classes {name}={others[0]}."
            )


def _likely_unannotated(values: Collection[int], known: Iterable[int]) -> list[int]:
    """255 is a class in a binary mask and among shades of grey, but not far above a few small numbers."""
    far_above = 0 < max({*values, *known} - {255}, default=0) < 32
    return sorted(value for value in values if value < 0 or (value == 255 and far_above))


def _number(text: str) -> int | None:
    if re.fullmatch(r"(?i)(0x|#)[\da-f]{6}", text):
        return int(text[-6:], 16)
    return int(text) if re.fullmatch(r"-?\d{1,9}", text) else None
