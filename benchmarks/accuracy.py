"""Dice on the test splits, for methods at equal wall-clock time. Run nothing else beside it.

    python benchmarks/accuracy.py MATERIAL --tasks acdc_24 --methods auto supervised --draws 0 1 2

MATERIAL holds `data/` with the public datasets, and `tools/` with `make_task.py` and `score.py`, which draw and score
independently of the product. Each result is added to a CSV file, and what that already holds is not run again.
Minutes on a CPU with bfloat16 hold over twice the steps of those on one without, so the two are kept apart.
"""

import argparse
import csv
import itertools
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import torch
from matplotlib.figure import Figure

from monai_semiweak.engine.hardware import precision

TASKS = {
    "hippocampus_6": "hippocampus --slices 6",
    "hippocampus_12": "hippocampus --slices 12",
    "hippocampus_24": "hippocampus --slices 24",
    "hippocampus_dense": "hippocampus --dense",
    "acdc_24": "acdc --slices 24",
    "acdc_scribbles": "acdc --scribbles",
    "acdc_dense": "acdc --dense",
    "brats2015_12": "brats2015 --slices 12",
}
SIMULATED = {"acdc_boxes": "acdc --weak box", "sstem_4_weak": "sstem --cases 4 --weak box,point,image"}


class Cell(NamedTuple):
    task: str
    method: str
    minutes: float
    precision: str
    draw: int


def output_of(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True).stdout


def measure(cell: Cell, material: Path, folder: Path) -> tuple[float, int]:
    """Dice, and the steps that fitted in the time."""
    name, *options = (TASKS | SIMULATED)[cell.task].split()
    source, data, run, predicted = material / "data" / name, folder / "data", folder / "run", folder / "predicted"
    if cell.task in SIMULATED:
        output_of("semiweak", "simulate", source, "--out", data, *options, "--seed", cell.draw)
    else:
        output_of(sys.executable, material / "tools/make_task.py", source, data, *options, "--draw", cell.draw)
    settings = ("--method", cell.method, "--minutes", cell.minutes, "--seed", cell.draw, "--device", "cpu")
    output_of("semiweak", "train", data, "--out", run, *settings)
    output_of("semiweak", "predict", run, source / "imagesTs", "--out", predicted)
    dice = output_of(sys.executable, material / "tools/score.py", predicted, source / "labelsTs").split()[-1]
    return float(dice), int(rows_of(run / "metrics.csv")[-1]["step"])


def rows_of(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def results_in(path: Path) -> dict[Cell, float]:
    return {
        Cell(row["task"], row["method"], float(row["minutes"]), row["precision"], int(row["draw"])): float(row["dice"])
        for row in rows_of(path)
    }


def by_draw(results: dict[Cell, float]) -> dict[tuple[str, str, str], list[float]]:
    """Scores by task, budget and method."""
    groups = defaultdict(list)
    for cell in sorted(results, key=lambda cell: (cell.task, -cell.minutes, cell.precision, cell.method, cell.draw)):
        groups[cell.task, f"{cell.minutes:g} min, {cell.precision}", cell.method].append(results[cell])
    return groups


def table(results: dict[Cell, float]) -> str:
    lines = ["| Task | Budget | Method | Dice | By draw |", "|---|---|---|--:|---|"]
    for (task, budget, method), scores in by_draw(results).items():
        draws = ", ".join(f"{score:.1f}" for score in scores)
        lines.append(f"| `{task}` | {budget} | `{method}` | {mean(scores):.1f} | {draws} |")
    return "\n".join(lines)


def plot(results: dict[Cell, float], dataset: str, path: Path) -> None:
    """Dice against annotated slices, with a line for each method and budget that was run at several counts."""
    figure = Figure(figsize=(5, 3.4), layout="constrained")
    axes, curves = figure.subplots(), defaultdict(dict)
    for (task, budget, method), scores in by_draw(results).items():
        name, _, slices = task.partition("_")
        if name == dataset and slices.isdigit():
            curves[f"{method}, {budget}"][int(slices)] = mean(scores)
        elif name == dataset and slices == "dense":
            axes.axhline(mean(scores), color="grey", linestyle="--", label=f"dense labels, {budget}")
    for label, curve in curves.items():
        if len(curve) > 1:
            axes.plot(*zip(*sorted(curve.items())), marker="o", label=label)
    axes.set(xlabel="Annotated slices", ylabel="Dice (%)", title=dataset, xticks=sorted(set().union(*curves.values())))
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("material", type=Path)
    parser.add_argument(
        "--tasks",
        nargs="*",
        choices=list(TASKS | SIMULATED),
        default=["hippocampus_24", "acdc_24", "acdc_scribbles", "hippocampus_6"],
    )
    parser.add_argument("--methods", nargs="+", default=["auto", "supervised"])
    parser.add_argument("--draws", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--minutes", type=float, default=10.0)
    parser.add_argument("--results", type=Path, default=Path(__file__).with_suffix(".csv"))
    parser.add_argument("--keep", type=Path, help="keep the runs and predictions in this folder")
    parser.add_argument("--plot", type=Path, help="draw Dice against slices on hippocampus into this file")
    args = parser.parse_args()

    if not args.results.exists():
        args.results.write_text(",".join([*Cell._fields, "dice", "steps"]) + "\n")
    dtype = str(precision(torch.device("cpu"))).removeprefix("torch.")
    for draw, task, method in itertools.product(args.draws, args.tasks, args.methods):
        if (cell := Cell(task, method, args.minutes, dtype, draw)) not in results_in(args.results):
            with tempfile.TemporaryDirectory() as scratch:
                row = (*cell, *measure(cell, args.material, (args.keep or Path(scratch)) / "-".join(map(str, cell))))
            with args.results.open("a") as file:
                print(*row, sep=",", file=file)
    print(table(results_in(args.results)))
    if args.plot:
        plot(results_in(args.results), "hippocampus", args.plot)


if __name__ == "__main__":
    main()
