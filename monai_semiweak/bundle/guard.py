"""What a config cannot do for itself under `monai.bundle run`: know where it is, and notice a mistyped option."""

import difflib
import inspect
import json
import sys
from pathlib import Path
from types import TracebackType

from monai.bundle import ConfigParser, ConfigWorkflow

from monai_semiweak.allocator import keep_freed_memory
from monai_semiweak.errors import InputError
from monai_semiweak.log import log_to_console


def running_bundle() -> str:
    """The folder of the bundle whose config is being run, and otherwise MONAI's usual working directory."""
    workflow = _workflow()
    folder = workflow.config_root_path.resolve() if workflow else Path()
    return str(folder.parent if folder.name == "configs" else folder)


def guard(config_name: str) -> None:
    """Refuse overrides that the config has no use for, and read `--flag false` as false. MONAI does neither."""
    log_to_console()
    if getattr(sys.modules["__main__"], "__package__", None) == "monai.bundle":
        sys.excepthook = _say_only_the_cause
        keep_freed_memory()
    workflow = _workflow()
    if not workflow or not (workflow.config_root_path / config_name).is_file():
        return
    written, given = ConfigParser.load_config_file(workflow.config_root_path / config_name), workflow.parser.get()
    references = json.dumps(given, default=str)
    for key in given:
        if key not in written and key != ConfigParser.meta_key and f"@{key}" not in references:
            close = difflib.get_close_matches(key, written, 1)
            raise InputError(f"this bundle has no option --{key}" + (f"; did you mean --{close[0]}?" if close else ""))
    for key, default in written.items():
        if isinstance(default, bool) and not isinstance(given[key], bool):
            if str(given[key]).lower() not in ("true", "false"):
                raise InputError(f"--{key} takes true or false, not {given[key]!r}")
            workflow.parser[key] = str(given[key]).lower() == "true"
            workflow.parser.parse(reset=True)


def _workflow() -> ConfigWorkflow | None:
    # A config's expressions get no handle on what runs them, so it is looked for among the callers.
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), ConfigWorkflow):
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None


def _say_only_the_cause(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    cause: BaseException | None = error
    while cause and not isinstance(cause, InputError | OSError | KeyboardInterrupt):
        cause = cause.__cause__
    if cause:
        print(f"Error: {cause}" if str(cause) else "Stopped.", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, traceback)
