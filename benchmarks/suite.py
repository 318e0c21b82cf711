"""Dice on the test splits of nine real tasks, through the command line. Run nothing else beside it.

    python benchmarks/suite.py MATERIAL                                     the suite, with this checkout
    python benchmarks/suite.py MATERIAL --tasks guards --minutes 10
    python benchmarks/suite.py MATERIAL --name released --checkout OTHER    the same, with another checkout

MATERIAL holds `data/` with the public datasets, and `tools/` with `make_task.py` and `score.py`, which draw and score
independently of the product. Each result is added to a CSV file, and what that already holds is not run again.
Minutes on a CPU with bfloat16 hold over twice the steps of those on one without, so the two are kept apart.
"""

import argparse
import csv
import itertools
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import torch

from monai_semiweak.engine.precision import precision

# A task is a dataset and its annotation: a number of slices, `scribbles` or `dense`.
GROUPS = {
    "suite": [
        *("abdomen_24", "glioma_24", "nodules_24", "atrium_12", "acdc_6"),
        *("hippocampus_6", "fetal_head_6", "polyps_12", "nuclei_3"),
    ],
    "guards": ["hippocampus_24", "acdc_24", "acdc_scribbles"],
}


class Cell(NamedTuple):
    task: str
    name: str
    budget: str
    precision: str
    draw: str


def output_of(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True).stdout


def measure(cell: Cell, material: Path, folder: Path, options: list[str]) -> tuple[str, str, str]:
    """Mean Dice, each class's, and the steps that were taken."""
    dataset, _, amount = cell.task.rpartition("_")
    source, data, run, predicted = material / "data" / dataset, folder / "data", folder / "run", folder / "predicted"
    annotation = ["--slices", amount] if amount.isdigit() else [f"--{amount}"]
    if not data.exists():
        output_of(sys.executable, material / "tools/make_task.py", source, data, *annotation, "--draw", cell.draw)
    size, unit = cell.budget.split()
    settings = (f"--{unit}", size, "--seed", cell.draw, "--device", "cpu", "--resume", *options)
    output_of("semiweak", "train", data, "--out", run, *settings)
    output_of("semiweak", "predict", run, source / "imagesTs", "--out", predicted, "--overwrite")
    scores = output_of(sys.executable, material / "tools/score.py", predicted, source / "labelsTs")
    *by_class, dice = re.findall(r"\d+\.\d+", scores)
    return dice, " ".join(by_class), rows_of(run / "metrics.csv")[-1]["step"]


def rows_of(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def results_in(path: Path) -> dict[Cell, float]:
    return {Cell(*(row[field] for field in Cell._fields)): float(row["dice"]) for row in rows_of(path)}


def table(results: dict[Cell, float]) -> str:
    """A row for each task and budget, and a column for each name. A figure is the mean of the draws that were run."""
    names = sorted({cell.name for cell in results})
    rows: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for cell, dice in sorted(results.items()):
        rows[f"`{cell.task}` | {cell.budget}, {cell.precision}"][cell.name].append(dice)
    lines = [f"| Task | Budget | {' | '.join(names)} |", "|---|---|" + "--:|" * len(names)]
    for row, scores in rows.items():
        lines.append(f"| {row} | " + " | ".join(f"{mean(scores[n]):.1f}" if scores[n] else "" for n in names) + " |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("material", type=Path)
    parser.add_argument("--tasks", nargs="*", default=["suite"], help="suite, guards, or such as polyps_12")
    parser.add_argument("--name", default="auto", help="of the column that the results go into")
    parser.add_argument("--options", default="", help="more for `semiweak train`, as in --options='--method con2r'")
    parser.add_argument("--checkout", type=Path, help="the code to run, instead of the installed one")
    parser.add_argument("--draws", nargs="+", default=["0"])
    parser.add_argument("--minutes", type=float, default=5.0)
    parser.add_argument("--steps", type=int, help="instead of minutes")
    parser.add_argument("--results", type=Path, default=Path(__file__).with_suffix(".csv"))
    parser.add_argument("--keep", type=Path, help="keep the runs and predictions in this folder")
    args = parser.parse_args()

    if args.checkout:
        os.environ["PYTHONPATH"] = str(args.checkout.absolute())
    if not args.results.exists():
        args.results.write_text(",".join([*Cell._fields, "dice", "class_dice", "steps"]) + "\n")
    tasks = [task for name in args.tasks for task in GROUPS.get(name, [name])]
    budget = f"{args.steps} steps" if args.steps else f"{args.minutes:g} minutes"
    dtype = str(precision(torch.device("cpu"))).removeprefix("torch.")
    for draw, task in itertools.product(args.draws, tasks):
        if (cell := Cell(task, args.name, budget, dtype, draw)) not in results_in(args.results):
            with tempfile.TemporaryDirectory() as scratch:
                folder = (args.keep or Path(scratch)) / "-".join(cell).replace(" ", "")
                row = (*cell, *measure(cell, args.material, folder, args.options.split()))
            with args.results.open("a", newline="") as file:
                csv.writer(file, lineterminator="\n").writerow(row)
    print(table(results_in(args.results)))


if __name__ == "__main__":
    main()
