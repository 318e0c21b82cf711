"""What a config cannot do for itself under `monai.bundle run`: know where it is, and refuse a useless override."""

import difflib
import hashlib
import inspect
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Any

from monai.bundle import ConfigParser, ConfigWorkflow, ReferenceResolver

from scripts.allocator import keep_freed_memory
from scripts.errors import InputError
from scripts.log import log_to_console

# MONAI's command line hands these over as text, in which `false` is true.
CONSTANTS = {"true": True, "false": False, "null": None}
ALWAYS_READ = ("imports", "bundle_root", ConfigParser.meta_key)


def running_bundle() -> str:
    """The folder of the bundle whose config is being run, and otherwise MONAI's usual working directory."""
    workflow = caller(ConfigWorkflow)
    folder = workflow.config_root_path.resolve() if workflow else Path()
    return str(folder.parent if folder.name == "configs" else folder)


def caller[Caller](kind: type[Caller]) -> Caller | None:
    """A config's expressions get no handle on what runs them, so it is looked for among the callers."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), kind):
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None


def guard(config_name: str) -> dict[str, Any]:
    """Refuse overrides that nothing would read, and take `false` for false. MONAI does neither. Returns them, by id."""
    log_to_console()
    if getattr(sys.modules["__main__"], "__package__", None) == "monai.bundle":
        sys.excepthook = _say_only_the_cause
        keep_freed_memory()
    workflow = caller(ConfigWorkflow)
    if not workflow or not (workflow.config_root_path / config_name).is_file():
        return {}
    parser, written = workflow.parser, ConfigParser.load_config_file(workflow.config_root_path / config_name)
    given = {key: value for key, value in parser.get().items() if key != ConfigParser.meta_key}
    overrides = {id: _typed(id, value, default) for id, default, value in differences(written, given)}
    if any(value != parser[id] for id, value in overrides.items() if isinstance(value, bool | dict | list | None)):
        parser.update(overrides)
        parser.parse(reset=True)
    read = _referenced(parser, [workflow.init_id, workflow.run_id, workflow.final_id, *ALWAYS_READ])
    for id in overrides:
        _check_effect(id, parser, read, written)
    return overrides


def plan_checksum(bundle: str | Path) -> str:
    """Of the content alone, as git may change a file's line endings."""
    plan = json.loads(Path(bundle, "configs", "plan.json").read_bytes())
    return hashlib.sha256(json.dumps(plan, sort_keys=True).encode()).hexdigest()[:16]


def require_plan(bundle: str, checksum: str) -> None:
    if Path(bundle, "configs", "plan.json").is_file() and plan_checksum(bundle) != checksum:
        raise InputError("configs/plan.json was edited, and this config does not read it. Run `semiweak export` again")


def differences(old: Any, new: Any, id: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The smallest parts of a config that changed: each one's id, old value and new value."""
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() <= new.keys():
        for key, value in new.items():
            inner = f"{id}::{key}" if id else key
            yield from differences(old[key], value, inner) if key in old else [(inner, None, value)]
    elif type(old) is not type(new) or old != new:
        yield id, old, new


def references(config: Any) -> set[str]:
    if isinstance(config, dict | list | tuple):
        return set().union(*map(references, config.values() if isinstance(config, dict) else config))
    return set(ReferenceResolver.match_refs_pattern(config)) if isinstance(config, str) else set()


def _typed(id: str, value: Any, default: Any = None) -> Any:
    if isinstance(default, bool) and not str(value).startswith(("$", "@")):
        if str(value).lower() not in ("true", "false"):
            raise InputError(f"{_option(id)} takes true or false, not {value!r}")
        return str(value).lower() == "true"
    if isinstance(value, dict):
        return {key: _typed(id, inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_typed(id, inner) for inner in value]
    return CONSTANTS.get(value, value) if isinstance(value, str) else value


def _referenced(parser: ConfigParser, roots: list[str]) -> set[str]:
    """The ids that running these would resolve."""
    found: set[str] = set()
    while roots:
        if (id := roots.pop()) not in found and id in parser:
            found.add(id)
            roots += references(parser[id])
    return found


def _check_effect(id: str, parser: ConfigParser, read: set[str], written: dict[str, Any]) -> None:
    keys = id.split("::")
    owners = ["::".join(keys[:length]) for length in range(1, len(keys) + 1)]
    if not read.intersection(owners) and not any(other.startswith(f"{id}::") for other in read):
        known = ConfigParser(written)
        if id in known:
            raise InputError(f"{_option(id)} would have no effect, as nothing in this config reads it")
        siblings = known["::".join(keys[:-1])]
        close = ["::".join([*keys[:-1], key]) for key in difflib.get_close_matches(keys[-1], map(str, siblings), 1)]
        raise InputError(
            f"this bundle has no option {_option(id)}" + "".join(f"; did you mean {_option(c)}?" for c in close)
        )
    for owner in owners[:-1]:
        switch = f"{owner}::_disabled_"
        if id != switch and switch in parser and parser.get_parsed_content(switch) is True:
            raise InputError(f"{_option(id)} would have no effect, as {owner} is disabled by {parser[switch]}")


def _option(id: str) -> str:
    return "--" + id.replace("::", "#")


def _say_only_the_cause(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    cause: BaseException | None = error
    while cause and not isinstance(cause, InputError | OSError | KeyboardInterrupt):
        if str(cause).startswith("Failed to instantiate") and _is_mistake(cause.__cause__):
            cause = InputError(f"{str(cause).partition(' with ')[0]}: {cause.__cause__}")
        else:
            cause = cause.__cause__
    if cause:
        print(f"Error: {cause}" if str(cause) else "Stopped.", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, traceback)


def _is_mistake(error: BaseException | None) -> bool:
    """Whether a component refused its arguments, without our own message."""
    return isinstance(error, TypeError | ValueError) and not isinstance(error, InputError)
