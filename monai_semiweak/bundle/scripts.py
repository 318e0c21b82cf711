"""An exported bundle's `scripts/`: copies of those of our modules that its configs need."""

import ast
import inspect
import re
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from monai_semiweak.bundle.configs import SCRIPTS

PACKAGE = "monai_semiweak"
SOURCE = Path(__file__).parents[1]


def scripts_for(names: Iterable[Any], lazily_imported: Iterable[str] = ()) -> dict[Path, str]:
    """The text of each file, by its path in the bundle. These classes and functions are found at the top."""
    modules = {one.__name__: inspect.getmodule(one).__name__ for one in names}  # type: ignore[union-attr]
    texts: dict[Path, str] = {}
    waiting = [*modules.values(), *lazily_imported]
    while waiting:
        path = _source(waiting.pop())
        if (copy := SCRIPTS / path.relative_to(SOURCE)) not in texts:
            text = path.read_text("utf-8")
            texts[copy] = re.sub(rf"(?m)^(\s*from ){PACKAGE}\b", rf"\1{SCRIPTS}", text)
            waiting += _imported_by(text)
    # A package's own file would import all of it.
    packages = {folder / "__init__.py": "" for path in texts for folder in path.parents[:-1]}
    top = [f'"""Copied from {PACKAGE} by `semiweak export`, under the Apache License 2.0."""\n']
    top += sorted(f"from {module.replace(PACKAGE, SCRIPTS)} import {name}" for name, module in modules.items())
    return packages | texts | {Path(SCRIPTS, "__init__.py"): "\n".join(top) + "\n"}


def _source(module: str) -> Path:
    return Path(find_spec(module).origin)  # type: ignore[union-attr, arg-type]


def _imported_by(text: str) -> Iterator[str]:
    for node in ast.parse(text).body:
        if isinstance(node, ast.ImportFrom) and (module := node.module or "").startswith(f"{PACKAGE}."):
            is_package = _source(module).name == "__init__.py"
            for alias in node.names:
                yield f"{module}.{alias.name}" if is_package and find_spec(f"{module}.{alias.name}") else module
