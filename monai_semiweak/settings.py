"""Settings that users type: checked, and refused in one line."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, ValidationError

from monai_semiweak.errors import InputError


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, content: Mapping[str, Any] | bytes, source: object = "the plan") -> Self:
        try:
            if isinstance(content, bytes):
                return cls.model_validate_json(content.decode("utf-8-sig", "replace"))
            return cls.model_validate(content)
        except ValidationError as error:
            problems = (".".join(map(str, found["loc"])) + " " + found["msg"] for found in error.errors())
            raise InputError(f"{source}: " + "; ".join(problems).replace(" Value error,", "").strip()) from None


def _inert(value: Any) -> Any:
    """Refuses what MONAI would take for code or a reference, once it is written into a config."""
    if isinstance(value, str) and value.startswith(("$", "@", "%")):
        raise ValueError(f"{value!r} is no plain value")
    if isinstance(value, Mapping):
        return {key: _inert(inner) for key, inner in value.items()}
    return [_inert(inner) for inner in value] if isinstance(value, list | tuple) else value


Inert = Annotated[dict[str, JsonValue], BeforeValidator(_inert)]
Name = Annotated[str, Field(pattern=r"^\w[\w.-]*$")]


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    def merge(key: str, value: Any) -> Any:
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping) and key != "budget"
        return merged(base[key], value) if nested else value

    return {**base, **{key: merge(key, value) for key, value in changes.items()}}
