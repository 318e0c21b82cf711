"""Our speed and peak memory beside plain PyTorch's and stock MONAI's. Prints the table of docs/speed.md. Linux only.

python -m benchmarks.speed [ROW ...] [--device cuda] [--full] [--float32] [--repeats 3]
"""

import argparse
import multiprocessing
import re
import statistics
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.speed_augmentation import Augmentation2D, Augmentation3D
from benchmarks.speed_losses import Con2RLossRow, DSPLossRow
from benchmarks.speed_prediction import Prediction2D, Prediction3D
from benchmarks.speed_row import Row, Setting
from benchmarks.speed_steps import Con2RStep, DSPStep, MeanTaughtStep
from benchmarks.speed_tools import Flattening, Help, Metrics
from monai_semiweak.engine import hardware, precision

# A few calls of some milliseconds would time the heap's growth and the machine's noise.
LEAST_SECONDS = 2
ROWS: dict[str, type[Row]] = {
    "con2r_loss": Con2RLossRow,
    "dsp_loss": DSPLossRow,
    "con2r_step": Con2RStep,
    "mean_taught_step": MeanTaughtStep,
    "dsp_step": DSPStep,
    "augment_3d": Augmentation3D,
    "augment_2d": Augmentation2D,
    "predict_3d": Prediction3D,
    "predict_2d": Prediction2D,
    "metrics": Metrics,
    "flatten": Flattening,
    "help": Help,
}


class Measured(NamedTuple):
    title: str
    seconds: float
    megabytes: float
    results: list[np.ndarray]


def measure(name: str, side: str, options: argparse.Namespace) -> Measured:
    """The first call gives the results and the peak memory beyond the inputs'. The others give the median time."""
    device = hardware.choose_device(options.device)
    warnings.filterwarnings("ignore", module="monai")
    if options.float32:
        precision.has_bfloat16 = lambda device: False
    with tempfile.TemporaryDirectory() as folder:
        row = ROWS[name](Setting(device, Path(folder), options.full))
        row.prepare(side)
        work, times = getattr(row, side), []
        before = _reset_peak(device)
        first = work()
        megabytes, results = _peak(device) - before, row.results(first)
        while len(times) < options.repeats or sum(times) < LEAST_SECONDS:
            start = _now(device)
            work()
            times.append(_now(device) - start)
        return Measured(row.title, statistics.median(times), megabytes, results)


def _now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


def _peak(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 1e6
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


def _reset_peak(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    else:
        Path("/proc/self/clear_refs").write_text("5")
    return _peak(device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)}; all by default")
    parser.add_argument("--device", default="cpu", help="on cuda, memory is the card's")
    parser.add_argument("--full", action="store_true", help="steps on the thesis's batches and patches; for a GPU")
    parser.add_argument("--float32", action="store_true", help="run ours as on hardware without bfloat16")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if not set(options.rows) <= set(ROWS) or options.repeats < 1:
        parser.error(f"choose rows from {', '.join(ROWS)}, and at least one repeat")

    # A fresh process for each side, so that neither inherits the other's memory, with the imports done once.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([row.__module__ for row in ROWS.values()])
    print("| Work | Baseline, s | Ours, s | Ratio | Baseline, MB | Ours, MB | Difference |\n|---|" + "---:|" * 6)
    disagree = []
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name in options.rows or ROWS:
            ours = pool.submit(measure, name, "ours", options).result()
            if not hasattr(ROWS[name], "baseline"):
                print(f"| {ours.title} | | {ours.seconds:.3g} | | | | |", flush=True)
                continue
            other = pool.submit(measure, name, "baseline", options).result()
            difference = ROWS[name].difference(ours.results, other.results)
            times = f"{other.seconds:.3g} | {ours.seconds:.3g} | **{other.seconds / ours.seconds:.2f}×**"
            memory = f"{other.megabytes:,.0f} | {ours.megabytes:,.0f}"
            print(f"| {ours.title} | {times} | {memory} | {difference:.0e} |", flush=True)
            if not difference <= ROWS[name].tolerance:
                disagree.append(name)
    if disagree:
        sys.exit(f"The two sides' results disagree in {', '.join(disagree)}.")


if __name__ == "__main__":
    main()
