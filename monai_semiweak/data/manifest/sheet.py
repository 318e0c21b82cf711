"""CSV files as people and spreadsheets save them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from monai_semiweak.errors import InputError

_SYNONYMS = {
    **dict.fromkeys(("caseid", "casename"), "case"),
    **dict.fromkeys(("label", "labels", "classes"), "class"),
    **{old + end: new + end for old, new in zip("xyz", "ijk") for end in ("", "min", "max")},
}
# "1,000" and "1.000" are left out: each is one in some countries and a thousand in others.
_NUMBER = re.compile(r"[+-]?\d{1,9}(?:[.,](?!\d{3}$)\d*)?(?:e[+-]?0?\d)?", re.IGNORECASE)


def column_key(title: str) -> str:
    """The same for `I min`, `i_min` and `xmin`."""
    key = re.sub(r"[\s_-]", "", title).casefold()
    return _SYNONYMS.get(key, key)


def whole_number(text: str) -> int | None:
    """12 for 12, 12.0, 12,0 or 1.2e+01."""
    number = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None
    return int(number) if number is not None and number.is_integer() else None


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, str]
    surplus: list[str]

    def text(self, column: str) -> str:
        return self.cells.get(column_key(column), "")

    def has(self, column: str) -> bool:
        return column_key(column) in self.cells

    def number(self, column: str, *, signed: bool = False) -> int:
        number = whole_number(self.text(column))
        if number is None or (number < 0 and not signed):
            raise InputError(
                f"{column} is {self.text(column)!r}\n"
                "Write one whole number of voxels in each such cell, counting from 0, with no separator or unit."
            )
        return number


def read_rows(path: Path) -> list[Row]:
    """The rows below the header, which is the first line to have a column called case."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        for delimiter in ",;\t|":
            lines = _lines(text, delimiter)
            for _, cells in lines:
                header = list(map(column_key, cells))
                if "case" in header and len(header) > 1:
                    return _rows(path, header, lines)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except (UnicodeError, csv.Error) as error:
        raise InputError(f'{path} is not a table of UTF-8 text. Save it as "CSV UTF-8".') from error
    raise InputError(f"{path} has no header line with a column called case. See docs/annotating.md for the columns.")


def _lines(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        if any(cells):
            yield reader.line_num, cells


def _rows(path: Path, header: list[str], lines: Iterator[tuple[int, list[str]]]) -> list[Row]:
    if twice := next((key for key in header if key and header.count(key) > 1), None):
        raise InputError(f"{path} has two columns for {twice}. Keep one.")
    width = max(position for position, key in enumerate(header) if key) + 1
    return [
        Row(line, dict(zip(header, cells + [""] * width)), [cell for cell in cells[width:] if cell])
        for line, cells in lines
        if list(map(column_key, cells)) != header  # tables that were pasted together repeat it
    ]
