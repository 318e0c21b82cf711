"""Adding the rows of a manifest's tables to its cases."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats.segments import match_name
from monai_semiweak.data.manifest.case_names import CaseNames
from monai_semiweak.data.manifest.classes import class_number
from monai_semiweak.data.manifest.coco import read_coco
from monai_semiweak.data.manifest.entry import Box, Entry, Point
from monai_semiweak.data.manifest.fields import AXES, Axis
from monai_semiweak.data.manifest.schema import Schema
from monai_semiweak.data.manifest.sheet import Row, column_key, read_rows, whole_number
from monai_semiweak.data.manifest.sketches import Sketch
from monai_semiweak.data.positions import parse_position
from monai_semiweak.errors import InputError

AddRow = Callable[[Row, Entry, Classes], None]
_AXIS_NAMES = {name: axis for names in (AXES, "xyz", "012") for name, axis in zip(names, AXES)}
_TRUTH = dict.fromkeys(("1", "yes", "y", "true"), True) | dict.fromkeys(("0", "no", "n", "false"), False)


def merge_tables(
    manifest: Schema, classes: Classes
) -> tuple[dict[str, Entry], dict[str, list[Sketch]], dict[str, str]]:
    """Copies of the cases with their rows, what COCO files draw on each, and what is wrong, by file and line.

    The copies have the manifest's settings too, except its slices.
    """
    entries = {name: entry.model_copy(deep=True) for name, entry in manifest.cases.items()}
    names, tables, problems = CaseNames(entries), manifest.tables, {}
    for entry in entries.values():
        entry.not_annotated = manifest.not_annotated if entry.not_annotated is None else entry.not_annotated

    def add_table(path: Path, add_row: AddRow, columns: tuple[str, ...]) -> None:
        rows = read_rows(path)
        _check_columns(path, rows, columns, classes)
        for row in rows:
            try:
                if row.surplus:
                    raise InputError(f"{row.surplus[0]!r} lies beyond the last column. Is there a comma in a value?")
                add_row(row, entries[names.find(row.text("case"))], classes)
            except InputError as error:
                problems[f"{path.name}, line {row.line}"] = str(error)

    for path, add_row, columns in (
        (tables.slices, _add_slice, ("slice",)),
        (tables.points, _add_point, ("class", "i", "j")),
        (tables.boxes, _add_box, ("class", "i_min", "i_max", "j_min", "j_max")),
        (tables.image_labels, _add_labels, ()),
    ):
        try:
            if path:
                add_table(path, add_row, columns)
        except InputError as error:
            problems[f"table {path.name if path else ''}"] = str(error)
    sketches: dict[str, list[Sketch]] = {name: [] for name in entries}
    for path in tables.coco or []:
        drawn, wrong = read_coco(path, entries, names)
        problems |= wrong
        for name, sketch in drawn.items():
            sketches[name].append(sketch)
    table_must_list = None if problems or manifest.slices is not None else tables.slices
    for name, entry in entries.items():
        if entry.slices and not (entry.mask or entry.structures):
            problems[name] = (
                "it has slices, but no mask\nAdd the mask. Slices with no structure can go in slice_labels."
            )
        elif (entry.mask or entry.structures) and entry.slices is None and table_must_list:
            problems[name] = (
                f"it has a mask, but no row in {table_must_list.name}\n"
                'List its annotated slices there, or give it "slices": "all" if it is densely labelled.'
            )
    defaults = manifest.model_copy(update={"slices": None})
    return {name: entry.with_defaults(defaults) for name, entry in entries.items()}, sketches, problems


def _check_columns(path: Path, rows: list[Row], required: tuple[str, ...], classes: Classes) -> None:
    if not rows:
        raise InputError(f"{path} has no rows below its header")
    if missing := [column for column in required if not rows[0].has(column)]:
        raise InputError(f"{path} has no column {', '.join(missing)}. It needs case, {', '.join(required)}.")
    # Passed over, such a column would spread what was said about one slice over the whole volume.
    known = {"slice", "axis", *map(column_key, (*required, *classes.names))}
    if "class" not in required:
        for key in rows[0].cells.keys() - known:
            if re.search(r"slice|axis|plane|frame|^[ijk]$", key):
                raise InputError(f"{path} has a column {key!r}. Call it slice or axis, or remove it.")


def _add_slice(row: Row, entry: Entry, classes: Classes) -> None:
    if not (entry.mask or entry.structures):
        raise InputError("this case has no mask. A slice that holds no structure can go in a table of image labels.")
    slices = entry.slices = entry.slices or {}
    indices = slices if isinstance(slices, str) else slices.setdefault(_axis(row), [])
    if isinstance(indices, str):
        raise InputError(f"the manifest already gives this case's slices as {indices!r}. Keep one of the two.")
    indices.append(_slice(row))


def _add_point(row: Row, entry: Entry, classes: Classes) -> None:
    name = _class_name(row.text("class"), classes)
    k = next((row.number(column) for column in _depth_columns(row, "k")), None)
    entry.points = entry.points or []
    entry.points.append(Point.model_validate({"class": name, "i": row.number("i"), "j": row.number("j"), "k": k}))


def _add_box(row: Row, entry: Entry, classes: Classes) -> None:
    entry.boxes = entry.boxes or []
    columns = {"i": ["i_min", "i_max"], "j": ["j_min", "j_max"], "k": _depth_columns(row, "k_min", "k_max")}
    if _is_none(row.text("class"), classes) and not any(row.text(c) for pair in columns.values() for c in pair):
        return
    spans = {axis: [row.number(pair[end], signed=True) for end in (0, -1)] for axis, pair in columns.items() if pair}
    for axis, (first, last) in spans.items():
        if first > last:
            raise InputError(f"{axis}_min is {first}, above {axis}_max, {last}. Give both ends, not a width.")
    entry.boxes.append(Box.model_validate({"class": _class_name(row.text("class"), classes), **spans}))


def _depth_columns(row: Row, *columns: str) -> list[str]:
    """The filled columns that place a point or box along k."""
    if row.text("axis") and _axis(row) != "k":
        raise InputError("points and boxes take no axis. Give their position along each of i, j and k.")
    if any(map(row.text, columns)):
        return list(columns)
    return [column for column in ("k", "slice") if row.text(column)][:1]


def _add_labels(row: Row, entry: Entry, classes: Classes) -> None:
    present = _listed_classes(row, classes) if row.has("class") else _ticked_classes(row, entry, classes)
    if present is None:
        return
    if row.text("slice"):
        by_slice, index = entry.slice_labels.setdefault(_axis(row), {}), _slice(row)
        by_slice[index] = _joined(by_slice.get(index), present, row)
    else:
        entry.image_labels = _joined(entry.image_labels, present, row)


def _joined(earlier: list[str] | None, present: list[str], row: Row) -> list[str]:
    """Rows with a class each add up, but "none" and a row of ticks say everything."""
    if earlier is not None and set(earlier) != set(present) and not (earlier and present and row.has("class")):
        raise InputError(f"this row gives {present or 'none'}, but {earlier or 'none'} was given before. Keep one.")
    return list(dict.fromkeys([*(earlier or []), *present]))


def _listed_classes(row: Row, classes: Classes) -> list[str]:
    text = row.text("class")
    if not text:
        raise InputError("the class is empty\nWrite none if no structure is there. Remove the row if nobody looked.")
    if _is_none(text, classes):
        return []
    names = [text] if match_name(text, classes) is not None else filter(str.strip, re.split("[,;|+\n]", text))
    return [_class_name(name.strip(), classes) for name in names] or [_class_name(text, classes)]


def _ticked_classes(row: Row, entry: Entry, classes: Classes) -> list[str] | None:
    """A column for each class. A row with no answer at all says nothing."""
    excused = {class_number(name, classes) for name in entry.not_annotated or []}
    names = [classes.names[label] for label in classes.foreground]
    needed = [name for name in names if row.text(name) or classes.names.index(name) not in excused]
    if missing := [name for name in needed if not row.has(name)]:
        raise InputError(f"there is no column {missing[0]}\nGive a column called class, or one for each class.")
    if not any(map(row.text, names)):
        return None
    cells = {name: row.text(name).casefold() for name in needed}
    answers = {name: _TRUTH.get(cell, _TRUTH.get(str(whole_number(cell)))) for name, cell in cells.items()}
    for name, answer in answers.items():
        if answer is None:
            raise InputError(
                f"{name} is {row.text(name)!r}\n"
                "Write 1 or 0 for each class. One that nobody looked for goes under the case's not_annotated."
            )
    return [name for name, answer in answers.items() if answer]


def _is_none(text: str, classes: Classes) -> bool:
    label = match_name(text, classes)
    return text.casefold() == "none" if label is None else label == 0 and classes.background


def _class_name(text: str, classes: Classes) -> str:
    return classes.names[class_number(text, classes)]


def _slice(row: Row) -> int | str:
    """Its number, or its position."""
    if re.match(r"\(?[RASLPI][\s:]", text := row.text("slice"), re.IGNORECASE):
        parse_position(text)
        return text
    return row.number("slice")


def _axis(row: Row) -> Axis:
    text = row.text("axis") if row.has("axis") else "k"
    if text.casefold() not in _AXIS_NAMES:
        raise InputError(f"axis is {text!r}\nWrite i, j or k: the first, second or third axis of the image's file.")
    return _AXIS_NAMES[text.casefold()]
