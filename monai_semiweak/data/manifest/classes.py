"""Classes, as a manifest names them."""

from __future__ import annotations

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats.segments import match_name
from monai_semiweak.data.manifest.fields import did_you_mean
from monai_semiweak.errors import InputError


def numbered(values: dict[str, int], background: bool) -> Classes:
    """In the order of their values, after the background: the class of that name, or else the value 0."""
    pairs = sorted(values.items(), key=lambda pair: pair[1])
    if background:
        named = [pair for pair in pairs if pair[0].casefold() == "background"]
        first = (named or [pair for pair in pairs if pair[1] == 0] or [("background", 0)])[0]
        pairs = [first, *(pair for pair in pairs if pair != first)]
    return Classes(tuple(name for name, _ in pairs), tuple(value for _, value in pairs), background)


def class_number(name: str, classes: Classes) -> int:
    label = match_name(name, classes)
    if label is None:
        known = ", ".join(classes.names)
        raise InputError(f"there is no class {name!r}.{did_you_mean(name, classes.names)} The classes are {known}.")
    return label
