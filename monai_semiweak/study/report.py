"""A study's tables and plots, from the cells that are done."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from filelock import FileLock

from monai_semiweak.atomic import write_text
from monai_semiweak.study.cells import Cell, jobs_of
from monai_semiweak.study.design import NO_MIX, Study
from monai_semiweak.study.plots import Curve, plot
from monai_semiweak.study.scores import METRICS, Scores, Spread
from monai_semiweak.study.significance import almost_stochastic_order
from monai_semiweak.study.tables import Table, as_csv

UNITS = {"slices": "annotated slices", "cases": "annotated cases", "acr": "Annotation Compression Ratio"}
# With fewer, chance alone too often puts all of one method's scores above the other's.
MIN_SPLITS_TO_TEST = 3


@dataclass(frozen=True)
class Report:
    """`table` is Markdown, and `plot` a PNG file. `done` of the study's `runs` are in them."""

    folder: Path
    table: str
    plot: Path
    done: int
    runs: int

    def _repr_markdown_(self) -> str:
        return self.table


@dataclass
class Line:
    """A method with one mix on one dataset: for each budget, the scores of each split that is done."""

    first: Cell
    budgets: dict[str, dict[int, Scores]] = field(default_factory=dict)

    @property
    def names(self) -> dict[str, str]:
        return {"Dataset": self.first.data.name, "Method": self.first.row.label, "Mix": self.first.mix}

    def spread(self, budget: str, label: int | None = None) -> Spread:
        """Of the study's metric, for one foreground class or over all."""
        metric, done = self.first.study.metric, self.budgets[budget].values()
        values = [scores.overall(metric) if label is None else scores.by_class(metric)[label] for scores in done]
        return Spread([value for value in values if not np.isnan(value)], self.first.data.splits)


def write_report(study: Study, cells: Sequence[Cell], out: Path) -> Report:
    folder = out / "results" / study.name
    folder.mkdir(parents=True, exist_ok=True)
    # Scores are read under the lock, so whichever job writes last has seen them all.
    with FileLock(folder / ".lock"):
        lines, jobs = _lines(cells), jobs_of(cells)
        done = sum(cell.scores.is_file() for cell in jobs)
        tables = _tables(study, lines)
        for name, table in tables.items():
            write_text(folder / f"{name}.md", table.markdown())
            write_text(folder / f"{name}.tex", table.latex())
        _write_csv(study, lines, folder)
        _write_plots(study, lines, folder)
    return Report(folder, tables["table"].markdown(), folder / "budget.png", done, len(jobs))


def _lines(cells: Sequence[Cell]) -> list[Line]:
    lines: dict[tuple[str, str, str], Line] = {}
    for cell in cells:
        line = lines.setdefault((cell.data.name, cell.row.label, cell.mix), Line(cell))
        splits = line.budgets.setdefault(cell.budget_name, {})
        if cell.scores.is_file():
            splits[cell.split] = Scores.parse(cell.scores.read_bytes(), cell.scores)
    return list(lines.values())


def _tables(study: Study, lines: Sequence[Line]) -> dict[str, Table]:
    budgets = list(lines[0].budgets)
    shown = (
        ["Dataset"] * (len(study.datasets) > 1) + ["Method"] + ["Mix"] * any(line.first.mix != NO_MIX for line in lines)
    )
    title = f"{study.title.rstrip('.')}. " if study.title else ""
    columns = f"Columns: {UNITS[study.unit]}."
    scored = f"{title}{METRICS[study.metric]} in % on the {study.score_on} cases, mean ± deviation over the splits."
    tested = (
        f"{title}Almost Stochastic Order against {study.baseline or study.methods[0].label}, at 95% confidence: "
        "a method is the better where its minimal epsilon is below 0.5."
    )
    overall, by_class, significance = [], [], []
    for line in lines:
        names, classes = [line.names[column] for column in shown], line.first.data.dataset.classes
        overall.append([*names, *(str(line.spread(budget)) for budget in budgets)])
        for number, label in enumerate(classes.foreground):
            by_class.append([*names, classes.names[label], *(str(line.spread(budget, number)) for budget in budgets)])
        if (baseline := _baseline(study, lines, line)) is not line:
            epsilons = [_epsilon(line, baseline, budget) for budget in budgets]
            significance.append([*names, *("n/a" if np.isnan(value) else f"{value:.2f}" for value in epsilons)])
    return {
        "table": Table(f"{scored} {columns}", [*shown, *budgets], overall, len(shown)),
        "classes": Table(f"{scored} {columns}", [*shown, "Class", *budgets], by_class, len(shown) + 1),
        "significance": Table(f"{tested} {columns}", [*shown, *budgets], significance, len(shown)),
    }


def _baseline(study: Study, lines: Sequence[Line], line: Line) -> Line:
    """The baseline's line on the same dataset: the one with the same mix, or else its first."""
    name = study.baseline or study.methods[0].label
    own = [other for other in lines if other.first.data is line.first.data and other.first.row.label == name]
    return next((other for other in own if other.first.mix == line.first.mix), own[0])


def _epsilon(line: Line, baseline: Line, budget: str) -> float:
    """Only once both have every split, as some splits are harder than others."""
    spreads = line.spread(budget), baseline.spread(budget)
    if line is baseline or any(len(spread.values) < max(spread.expected, MIN_SPLITS_TO_TEST) for spread in spreads):
        return np.nan
    return almost_stochastic_order(spreads[0].values, spreads[1].values)


def _write_csv(study: Study, lines: Sequence[Line], folder: Path) -> None:
    names = ["dataset", "method", "mix", study.unit]
    table: list[Sequence[str | float]] = [[*names, f"{study.metric}_mean", "deviation", "splits", "epsilon_min"]]
    runs: list[Sequence[str | float]] = [[*names, "split", *METRICS, "expert_minutes"]]
    for line in lines:
        for budget, splits in line.budgets.items():
            place, spread = [*line.names.values(), budget], line.spread(budget)
            epsilon = _epsilon(line, _baseline(study, lines, line), budget)
            table.append([*place, spread.mean, spread.deviation, len(spread.values), epsilon])
            for split, scores in splits.items():
                runs.append([*place, split, *map(scores.overall, METRICS), _minutes(study, {split: scores})])
    write_text(folder / "table.csv", as_csv(table))
    write_text(folder / "splits.csv", as_csv(runs))


def _minutes(study: Study, splits: Mapping[int, Scores]) -> float:
    each = {str(kind): minutes for kind, minutes in study.minutes.items()}
    return float(np.mean([scores.minutes(each) for scores in splits.values()])) if each and splits else np.nan


def _write_plots(study: Study, lines: Sequence[Line], folder: Path) -> None:
    by_budget: dict[str, dict[str, Curve]] = {}
    by_time: dict[str, dict[str, Curve]] = {}
    for line in lines:
        dataset, method, mix = line.names.values()
        name, spreads = method if mix == NO_MIX else f"{method}, {mix}", list(map(line.spread, line.budgets))
        minutes = [_minutes(study, splits) for splits in line.budgets.values()]
        by_budget.setdefault(dataset, {})[name] = list(enumerate(spreads))
        by_time.setdefault(dataset, {})[name] = list(zip(minutes, spreads))
    score, unit = f"{METRICS[study.metric]} on the {study.score_on} cases (%)", UNITS[study.unit]
    plot(folder / "budget.png", by_budget, unit[0].upper() + unit[1:], score, list(lines[0].budgets))
    if study.minutes:
        plot(folder / "time.png", by_time, "Expert time (minutes)", score)
    else:
        (folder / "time.png").unlink(missing_ok=True)
