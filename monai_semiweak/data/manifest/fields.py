"""The value types that a manifest is made of, and their errors in plain words."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    SerializationInfo,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    WrapValidator,
    model_validator,
)

from monai_semiweak.data.positions import parse_position
from monai_semiweak.errors import InputError

T = TypeVar("T")
Axis = Literal["i", "j", "k"]
AXES: tuple[Axis, ...] = get_args(Axis)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    by_lower = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower, 1)
    return f" Did you mean {by_lower[close[0]]!r}?" if close else ""


class Model(BaseModel):
    model_config = ConfigDict(
        extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True, populate_by_name=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, content: Any) -> Any:
        if isinstance(content, dict) and cls.model_config["extra"] == "forbid":
            keys = [field.alias or name for name, field in cls.model_fields.items()]
            for key in map(str, content):
                if key not in keys and key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}.{did_you_mean(key, keys)} The keys are {', '.join(keys)}.")
        return content

    @classmethod
    def parse(cls, content: dict[str, Any], file: Path) -> Self:
        """From the content of `file`, to whose folder its paths are relative."""
        try:
            return cls.model_validate(content, context={"folder": file.absolute().parent})
        except ValidationError as error:
            raise InputError(f"{file}:\n" + "\n".join(f"  {line}" for line in explain(error))) from error


class Foreign(Model):
    """Part of another program's file, of which only some keys matter here."""

    model_config = ConfigDict(extra="ignore")


def explain(error: ValidationError) -> list[str]:
    lines = []
    for fault in error.errors():
        where = " > ".join(f"item {part + 1}" if isinstance(part, int) else part for part in fault["loc"])
        what = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "missing":
            what = "is missing"
        elif fault["type"] != "value_error":
            what += f", not {fault['input']!r:.60}"
        lines.append(f"{where}: {what}" if where else what)
    return lines


def _found(path: Path, info: ValidationInfo) -> Path:
    if any(ord(letter) < 32 for letter in str(path)):
        raise ValueError(f"{str(path)!r} holds a control character. In paths, write / in place of \\.")
    folder = (info.context or {}).get("folder", Path.cwd())
    return folder / Path(str(path).replace("\\", "/")).expanduser()


def _relative(path: Path, info: SerializationInfo) -> str:
    if not info.context:
        return str(path)
    return Path(os.path.relpath(path.parent.resolve() / path.name, info.context["folder"].resolve())).as_posix()


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float | Path | dict) else value


def _slice(value: Any) -> Any:
    """A number, or a position. YAML reads Slicer's `S: 12.5mm` as a key and its value."""
    if isinstance(value, dict):
        value = " ".join(f"{letter} {mm}" for letter, mm in value.items())
    if not (isinstance(value, str) and any(map(str.isalpha, value))):
        return _INDEX.validate_python(value)
    try:
        parse_position(value)
    except InputError as error:
        raise ValueError(str(error)) from None
    return value


def _one_kind(slices: list) -> list:
    """With a decimal comma, [S 12,5] would be a position and slice 5."""
    if len(set(map(type, slices))) > 1:
        raise ValueError("numbers and positions are mixed")
    return slices


def _slices(example: str) -> WrapValidator:
    """A bare list means the last axis. A failed union would otherwise give one error for each of its members."""

    def validate(value: Any, handler: Any) -> Any:
        value = value.strip().lower() if isinstance(value, str) else value
        try:
            return handler({"k": value} if isinstance(value, list | tuple) else value)
        except ValidationError:
            raise ValueError(
                f"{value!r:.60} is not understood. Write {example}, counting from 0. "
                "Or give all slices by their positions, with a decimal point, as in [S 12.5 mm]."
            ) from None

    return WrapValidator(validate)


File = Annotated[Path, AfterValidator(_found), PlainSerializer(_relative)]
Index = Annotated[int, Field(ge=0)]
_INDEX = TypeAdapter[int](Index)
Slice = Annotated[int | str, BeforeValidator(_slice)]
SliceList = Annotated[list[Slice], AfterValidator(_one_kind)]
Position = Annotated[float, Field(gt=-1e9, lt=1e9)]
Several = Annotated[list[T], BeforeValidator(_listed)]
Slices = Annotated[
    Literal["all", "painted"] | dict[Axis, SliceList | Literal["painted"]],
    _slices("all, painted, {k: painted}, [3, 17] or {i: [40], k: [3, 17]}"),
]
Checked = Annotated[Literal["all"] | dict[Axis, SliceList], _slices("all, [3, 17] or {i: [40], k: [3, 17]}")]
Exhaustive = Annotated[
    bool | Literal["all"] | dict[Axis, SliceList | Literal["marked"]],
    _slices("true, false, all, {k: marked}, [3, 17] or {i: [40], k: [3, 17]}"),
]
