"""Checks and times the CUDA path on phantoms.

python benchmarks/gpu.py check [--float16]     fails if a model does not learn, or predicts otherwise on the CPU
python benchmarks/gpu.py time [--float16] [METHOD ...]
"""

import argparse
import contextlib
import logging
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import torch

from monai_semiweak import bundle
from monai_semiweak.data.phantoms import make_phantom, write_phantoms
from monai_semiweak.engine import precision
from monai_semiweak.engine.training import progress
from monai_semiweak.log import logger
from monai_semiweak.methods import METHODS

STEPS = 16


class Finished(Exception):
    """Spares a run its report."""


def time_steps(data: Path, out: Path, method: str) -> tuple[float, float]:
    """The median milliseconds of a step in the last stage, and how often it waits for the GPU."""
    marks = []

    def on_step(share: float) -> None:
        # The log waits 200 times in a run, which in one this short is at every step.
        waits = sum("synchronizing" in str(one.message) and one.filename != progress.__file__ for one in heard)
        marks.append((1000 * time.perf_counter(), waits))
        if share >= 1:
            raise Finished

    with warnings.catch_warnings(record=True) as heard, contextlib.suppress(Finished):
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        bundle.train(data, out, method=method, steps=STEPS, device="cuda", on_step=on_step)
    torch.cuda.set_sync_debug_mode("default")
    milliseconds, waits = np.median(np.diff(marks[-STEPS // 2 :], axis=0), 0)
    return milliseconds, waits


def check_whole_run(data: Path, out: Path, kind: str) -> bool:
    plan = bundle.train(data, out, steps=300, device="cuda").plan
    scan, truth = make_phantom(kind, 10_000)
    on_gpu, on_cpu = (bundle.load_model(out, device).segment(scan) for device in ("cuda", "cpu"))
    dice = 2 * np.sum((on_gpu == truth) & (truth > 0)) / (np.sum(on_gpu > 0) + np.sum(truth > 0))
    agreement = np.mean(on_gpu == on_cpu)
    network = f"{plan.spatial_dims}D{', with the encoder' * bool(plan.encoder)}"
    print(f"auto on {kind} phantoms, {network}: Dice {100 * dice:.1f}, and the CPU agrees on {agreement:.3%} of voxels")
    return bool(dice > 0.7 and agreement > 0.995)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["check", "time"])
    parser.add_argument("--float16", action="store_true", help="as on a GPU without bfloat16")
    parser.add_argument("methods", nargs="*", metavar="METHOD", default=list(METHODS))
    args = parser.parse_intermixed_args()
    if args.float16:
        precision.has_bfloat16 = lambda device: False
    if not torch.cuda.is_available():
        parser.error("this machine has no CUDA device")
    logger.setLevel(logging.WARNING)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        data = {kind: write_phantoms(folder / kind, kind, cases=8, slices=24) for kind in ("organs", "oct")}
        if args.job == "check":
            passed = [check_whole_run(path, folder / f"{kind}_auto", kind) for kind, path in data.items()]
            sys.exit(None if all(passed) else "A whole run failed its check.")
        print("| Method | 3D step, ms | Waits | 2D step, ms | Waits |\n|---|--:|--:|--:|--:|")
        for method in args.methods:
            figures = (time_steps(path, folder / f"{kind}_{method}", method) for kind, path in data.items())
            print(f"| `{method}` |", *(f"{step:.0f} | {waits:.0f} |" for step, waits in figures), flush=True)


if __name__ == "__main__":
    main()
