"""The cells of a study's grid. A cell is one run, and lives in a folder named after all that decides its result."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from monai_semiweak import __version__
from monai_semiweak.data.simulate import Recipe
from monai_semiweak.settings import merged
from monai_semiweak.study.design import NO_MIX, Row, Study
from monai_semiweak.study.sources import Data

VERSION = 1
START = Row(method="supervised")


@dataclass(frozen=True, eq=False)
class Cell:
    study: Study
    out: Path
    data: Data
    split: int
    budget: float | str
    row: Row
    mix: str

    def __str__(self) -> str:
        parts = self.data.name, f"split {self.split}", f"{self.study.unit} {self.budget_name}", self.row.label
        return ", ".join(filter(None, [*parts, self.mix * (self.mix != NO_MIX)]))

    @property
    def budget_name(self) -> str:
        return self.budget if isinstance(self.budget, str) else f"{self.budget:g}"

    @property
    def recipe(self) -> Recipe:
        return self.study.recipe(self.budget, self.mix, self.split)

    @cached_property
    def start(self) -> Cell | None:
        """The supervised run, on the strongest annotation alone, that this one goes on from."""
        if not self.study.shares_start(self.row):
            return None
        return Cell(self.study, self.out, self.data, self.split, self.budget, START, NO_MIX)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """All that decides the run's weights, and nothing else: a renamed or reordered method keeps its runs."""
        study = self.study
        return {
            "version": VERSION,
            "monai_semiweak": __version__,
            "data": self.data.digest,
            "held_out": [study.validation, study.test],
            "annotation": asdict(self.recipe),
            "preset": study.settings and study.settings.model_dump(mode="json"),
            "steps": [study.steps, self.row.length],
            "method": self.row.method,
            "options": self.row.typed_options,
            # A file gives numbers as text, and a dictionary does not.
            "changes": json.loads(json.dumps(merged(study.changes, self.row.changes)), parse_int=str, parse_float=str),
            "start": self.start and self.start.folder.name,
            **study.model_dump(include={"dims", "sized_for"}, exclude_none=True),
        }

    @cached_property
    def folder(self) -> Path:
        digest = hashlib.sha256(json.dumps(self.identity, sort_keys=True).encode()).hexdigest()
        return self.out / "runs" / f"{self.row.method}-split{self.split}-{digest[:16]}"

    @property
    def bundle(self) -> Path:
        return self.folder / "bundle"

    @property
    def record(self) -> Path:
        """Written once the training is over."""
        return self.folder / "cell.json"

    @property
    def scores(self) -> Path:
        return self.folder / f"{self.study.score_on}.json"


def cells_of(study: Study, sources: Sequence[Data], out: Path) -> list[Cell]:
    """Split by split, so that an unfinished study already fills its whole table."""
    lines = study.lines
    return [
        Cell(study, out, data, split, budget, row, mix)
        for data in sources
        for split in range(data.splits)
        for budget in study.budgets
        for row, mix in lines
    ]


def jobs_of(cells: Sequence[Cell]) -> list[Cell]:
    """One cell for each distinct run."""
    first: dict[Path, Cell] = {}
    for cell in cells:
        first.setdefault(cell.folder, cell)
    return list(first.values())
