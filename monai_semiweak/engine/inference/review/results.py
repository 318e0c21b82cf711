"""The two files that describe a folder of predictions: `cases.csv` and `review.html`.

The page holds all that both are made from, so that later predictions can be added to them.
"""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

from jinja2 import Template

from monai_semiweak.atomic import atomic, write_text
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.drawing import legend
from monai_semiweak.data.formats import is_untouched
from monai_semiweak.engine.inference.review.case import Case, Unit, slices_for, spread
from monai_semiweak.engine.inference.review.ranking import Flag, Row, ranked
from monai_semiweak.errors import InputError
from monai_semiweak.log import counted, logger
from monai_semiweak.settings import Settings
from monai_semiweak.spreadsheet import spreadsheet_cell

TABLE, PAGE = "cases.csv", "review.html"
_STORED = re.compile(rb'<script id="stored" type="application/json">([^<]*)</script>')
_UNITS = {"ml": "mL", "mm2": "mm²", "pixels": "pixels"}
_TAGS = {Flag.UNLIKE: "unlike training", Flag.MISSING: "missing", Flag.SIZE: "unusual size", Flag.PIECES: "in pieces"}


class Review(Settings):
    """The cases of one folder. `rows` has them worst first, and `table` as in `cases.csv`."""

    version: Literal[1] = 1
    classes: Classes
    cases: tuple[Case, ...]

    @classmethod
    def load(cls, folder: Path | str) -> Review | None:
        """None if the folder has no page that `update` wrote."""
        page = Path(folder, PAGE)
        stored = _STORED.search(page.read_bytes()) if page.is_file() else None
        try:
            return cls.parse(stored[1]) if stored else None
        except InputError:
            return None

    @classmethod
    def update(cls, folder: Path, classes: Classes, cases: Sequence[Case], notes: Sequence[str] = ()) -> Review:
        """Write both files for `cases`, and for the folder's earlier cases whose label files are still there."""
        earlier = cls.load(folder)
        others = earlier._still_true(folder, cases) if earlier else []
        # What we cannot write again is the user's: a table with their notes, or one of another model's cases.
        foreign = not earlier or bool(others and earlier.classes != classes)
        if (folder / TABLE).exists() and (foreign or earlier and (folder / TABLE).read_bytes() != earlier.csv):
            _set_aside(folder / TABLE)
        if (folder / PAGE).exists() and foreign:
            _set_aside(folder / PAGE)
        cases = [*cases, *([] if foreign else others)]
        thinned = (replace(case, slices=spread(case.slices, slices_for(len(cases)))) for case in cases)
        review = cls(classes=classes, cases=tuple(thinned))
        write_text(folder / PAGE, review.page(notes))
        with atomic(folder / TABLE) as partial:
            partial.write_bytes(review.csv)
        return review

    def _still_true(self, folder: Path, new: Sequence[Case]) -> list[Case]:
        replaced, written = {key for case in new for key in (case.name, case.file)}, (folder / PAGE).stat().st_mtime
        cases = [case for case in self.cases if not {case.name, case.file} & replaced]
        files = {folder / case.file for case in cases if (folder / case.file).is_file()}
        if changed := {file for file in files if file.stat().st_mtime > written and not is_untouched(file)}:
            logger.warning(
                f"Left out of {TABLE}, since their labels have changed: {', '.join(sorted(f.name for f in changed))}. "
                "To measure them, predict their scans with --overwrite, which keeps corrections."
            )
        return [case for case in cases if folder / case.file in files and folder / case.file not in changed]

    @cached_property
    def rows(self) -> list[Row]:
        return ranked(self.cases, list(legend(self.classes)))

    @property
    def table(self) -> list[dict[str, Any]]:
        """In the order of the cases' names. A size is None in the columns of other cases' units."""
        units, names = [unit for unit in get_args(Unit) if unit in {c.unit for c in self.cases}], legend(self.classes)
        return [
            {"case": row.case.name, "review_rank": row.rank, "flags": "; ".join(row.words)}
            | {
                f"{name}_{unit}": (int(size) if unit == "pixels" else size) if unit == row.case.unit else None
                for unit in units
                for name, size in zip(names, row.case.sizes)
            }
            for row in sorted(self.rows, key=lambda row: row.case.name)
        ]

    @property
    def csv(self) -> bytes:
        text, table = io.StringIO(), self.table
        lines = [list(table[0]), *(row.values() for row in table)]
        csv.writer(text).writerows([spreadsheet_cell("" if cell is None else cell) for cell in line] for line in lines)
        # Excel needs a byte-order mark to read accents, and other programs are better off without.
        return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig", "replace")

    @property
    def summary(self) -> str:
        counts = Counter(kind for row in self.rows for kind in dict(row.flags))
        flagged, cases = sum(bool(row.flags) for row in self.rows), counted(len(self.rows), "case")
        kinds = ", ".join(f"{counts[kind]:,} {kind.value}" for kind in Flag if counts[kind])
        return f"Flagged: {flagged:,} of {cases}{f' ({kinds})' * bool(kinds)}."

    def page(self, notes: Sequence[str] = ()) -> str:
        template = Template(Path(__file__).with_name(PAGE).read_text("utf-8"), autoescape=True)
        return template.render(
            review=self,
            notes=notes,
            legend=legend(self.classes),
            units=_UNITS,
            tags=_TAGS,
            number=_number,
            stored=self.model_dump_json().replace("<", "\\u003c"),
        )


def _number(size: float) -> str:
    return f"{size:,.0f}" if size >= 100 else f"{size:.3g}"


def _set_aside(path: Path) -> None:
    names = (path.with_stem(f"{path.stem}.earlier{number if number > 1 else ''}") for number in itertools.count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    logger.info(f"{path} was edited, or is of other predictions, so it is kept as {kept.name}.")
