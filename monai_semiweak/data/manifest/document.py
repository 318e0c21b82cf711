"""JSON and YAML files as plain values. A key given twice is refused, and YAML does not guess types."""

from __future__ import annotations

import io
import json
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import yaml

from monai_semiweak import atomic
from monai_semiweak.errors import InputError

_NULL, _MERGE = "tag:yaml.org,2002:null", "tag:yaml.org,2002:merge"


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for the model to convert, so cases called 001, 1e3 or no keep their names."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag in (_NULL, _MERGE)]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        _refuse_repeats((str(key.value) for key, _ in node.value), f" below line {node.start_mark.line}")
        return node


def read_document(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        if path.suffix.lower() == ".json":
            content = json.loads(data, object_pairs_hook=_unique)
        else:
            content = yaml.load(data, _TextLoader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (UnicodeError, yaml.reader.ReaderError) as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again with that encoding.") from error
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        hint = "\nIn paths, write / in place of \\." if "escape" in str(error) else ""
        raise InputError(f"{path} cannot be read: {error}{hint}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} should hold keys with their values, but it is empty or holds something else")
    return content


def write_document(path: Path, content: dict[str, Any], comment: str = "") -> None:
    if path.suffix.lower() == ".json":
        text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    else:
        text = "".join(f"# {line}\n" for line in comment.splitlines())
        text += yaml.safe_dump(content, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)
    atomic.write_text(path, text)


def edit_document(path: Path, before: dict[str, Any], after: dict[str, Any]) -> None:
    """Make only the changes from `before` to `after`, so that comments, order and spelling stay as they were."""
    if path.suffix.lower() == ".json":
        content = read_document(path)
        _apply(content, before, after, lambda value: value)
        write_document(path, content)
        return
    from ruamel.yaml import YAML, CommentedMap, CommentedSeq
    from ruamel.yaml.resolver import VersionedResolver

    class TextResolver(VersionedResolver):
        versioned_resolver = _TextLoader.yaml_implicit_resolvers

    def as_yaml(value: Any) -> Any:
        if not isinstance(value, dict | list):
            return value if value is None or isinstance(value, str) else json.dumps(value)
        parts = list(value.values()) if isinstance(value, dict) else value
        node = (
            CommentedMap(zip(map(str, value), map(as_yaml, parts)))
            if isinstance(value, dict)
            else CommentedSeq(map(as_yaml, parts))
        )
        if not any(isinstance(part, dict | list) for part in parts):
            node.fa.set_flow_style()
        return node

    editor, text = YAML(), io.StringIO()
    editor.Resolver, editor.preserve_quotes, editor.width = TextResolver, True, 2**16
    content = editor.load(path.read_bytes())
    _apply(content, before, after, as_yaml)
    editor.dump(content, text)
    atomic.write_text(path, text.getvalue())


def _apply(content: Any, before: dict[str, Any], after: dict[str, Any], convert: Callable[[Any], Any]) -> None:
    for key in before.keys() - after.keys():
        content.pop(key, None)
    for key, value in after.items():
        if all(isinstance(one.get(key), dict) for one in (content, before, after)):
            _apply(content[key], before[key], value, convert)
        elif key not in before or value != before[key]:
            if key not in content and "cases" in content and hasattr(content, "insert"):
                content.insert(list(content).index("cases"), key, convert(value))
            else:
                content[key] = convert(value)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    _refuse_repeats(key for key, _ in pairs)
    return dict(pairs)


def _refuse_repeats(keys: Iterable[str], where: str = "") -> None:
    for key, count in Counter(keys).items():
        if count > 1:
            raise ValueError(f"{key!r} is given {count} times{where}. Keep one.")
