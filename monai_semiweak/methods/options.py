"""A method's options: the arguments of its class after the network and the setup."""

import inspect
from collections.abc import Mapping
from typing import Any

from pydantic import create_model

from monai_semiweak.errors import InputError
from monai_semiweak.methods import METHODS
from monai_semiweak.settings import Settings


def options_of(method: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """All of them, as plain data in the declared types, with defaults for those that are not given."""
    declared = list(inspect.signature(METHODS[method], eval_str=True).parameters.values())[2:]
    fields: dict[str, Any] = {
        one.name: (Any if one.annotation is one.empty else one.annotation, one.default) for one in declared
    }
    if unknown := sorted(set(given) - set(fields)):
        raise InputError(f"{method} has no option {unknown[0]!r}; it has {', '.join(fields) or 'none'}")
    return create_model("Options", __base__=Settings, **fields).parse(given, method).model_dump(mode="json")
