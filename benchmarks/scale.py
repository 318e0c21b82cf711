"""Start-up and memory with ten times the cases, and memory on a whole-body CT. It runs the commands, on Linux.

    python benchmarks/scale.py

It exits with 1 if a limit is passed. It needs about 3 GB in the temporary folder.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np

CLASSES, SPACING, CASE_SHAPE = 14, (0.8, 0.8, 1.0), (192, 192, 96)
TRAINING_CAP, PREDICTION_CAP = 2.0, 8.0  # GB


class Cost(NamedTuple):
    first_step: float
    seconds: float
    gigabytes: float


def semiweak(*words: object) -> Cost:
    """Run the command in a process of its own, whose peak resident memory the kernel counts."""
    command = [sys.executable, "-c", "from monai_semiweak.cli import main; main()", *map(str, words), "--device", "cpu"]
    start = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        steps = [time.monotonic() - start for line in process.stdout or () if line.startswith("Step ")]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"semiweak {words[0]} failed")
    return Cost(steps[0] if steps else np.nan, time.monotonic() - start, usage.ru_maxrss * 1024 / 1e9)


def write_ct(path: Path, shape: tuple[int, ...]) -> np.ndarray:
    """A body of blocks in air, with noise, alike on every slice. Returns the slice's labels."""
    i, j = np.indices(shape[:2]) * 6 // np.reshape(shape[:2], (2, 1, 1)) - 1
    labels = np.where((i >= 0) & (i < 4) & (j >= 0) & (j < 4), (4 * i + j) % CLASSES, 0).astype(np.uint8)
    plane = np.where(labels, 20.0 * labels, -1000) + np.random.default_rng(0).normal(0, 10, shape[:2])
    save(np.broadcast_to(plane.astype(np.int16)[..., None], shape), path)
    return labels


def save(voxels: np.ndarray, path: Path) -> None:
    nib.save(nib.Nifti1Image(voxels, np.diag([*SPACING, 1])), path)


def train(folder: Path, count: int) -> Cost:
    """Every case is read, checked and cached by itself. They name the same two files, which spares writing them."""
    cases = {f"case{n}": {"image": "ct.nii"} | ({"mask": "slice.nii"} if n % 2 else {}) for n in range(count)}
    classes = {f"organ {n}": n for n in range(1, CLASSES)}
    manifest = folder / f"{count}.json"
    manifest.write_text(json.dumps({"classes": classes, "channels": ["CT"], "unannotated": 255, "cases": cases}))
    options = "--method", "self_training", "--steps", 10, "--dims", 3
    return semiweak("train", manifest, "--out", folder / f"run{count}", *options)


def predict(folder: Path, run: Path, shape: tuple[int, ...]) -> Cost:
    """The most that a plan can need: the scan's full resolution, and stray pieces sought in an organ that fills it."""
    import torch  # Only now, since a new process's peak memory starts at its parent's.

    plan = json.loads((run / "configs" / "plan.json").read_text())
    plan["preprocessing"]["spacing"] = SPACING[::-1]
    plan["inference"] |= {"one_piece": [1], "mirror_axes": [], "turns": 0}  # More views only multiply the time.
    (run / "configs" / "plan.json").write_text(json.dumps(plan))
    weights = torch.load(run / "models" / "model.pt", weights_only=True)
    weights["head.bias"][1] += 1000
    torch.save(weights, run / "models" / "model.pt")

    write_ct(folder / "body.nii", shape)
    cost = semiweak("predict", run, folder / "body.nii", "--out", folder / "predictions")
    labels = np.asanyarray(nib.load(folder / "predictions" / "body.nii").dataobj)
    if labels.shape != shape or (labels != 1).any():
        sys.exit("the prediction is not the one organ that the weights ask for")
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=int, default=20, help="of the smaller dataset")
    parser.add_argument("--slices", type=int, default=735, help="of the large CT")
    options = parser.parse_args()
    counts, shape = (options.cases, 10 * options.cases), (512, 512, options.slices)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        labels = np.full(CASE_SHAPE, 255, np.uint8)
        labels[..., CASE_SHAPE[2] // 2] = write_ct(folder / "ct.nii", CASE_SHAPE)
        save(labels, folder / "slice.nii")
        few, many = (train(folder, count) for count in counts)
        large = predict(folder, folder / f"run{options.cases}", shape)

    print("| Work | Seconds | Peak memory, GB |\n|---|---|---|")
    for count, cost in zip(counts, (few, many)):
        work = f"Train on {count} CTs of {'×'.join(map(str, CASE_SHAPE))}"
        print(f"| {work} | {cost.first_step:.0f} to the first step | {cost.gigabytes:.2f} |")
    work = f"Predict a CT of {'×'.join(map(str, shape))} with {CLASSES} classes"
    print(f"| {work} | {large.seconds:.0f} | {large.gigabytes:.2f} |\n")
    growth = many.first_step / few.first_step
    limits = {
        f"Start-up grows {growth:.1f} times, at most 10": growth <= 10,
        f"Training stays under {TRAINING_CAP:g} GB": max(few.gigabytes, many.gigabytes) < TRAINING_CAP,
        f"Predicting stays under {PREDICTION_CAP:g} GB": large.gigabytes < PREDICTION_CAP,
    }
    for limit, met in limits.items():
        print(f"{limit}: {'yes' if met else 'NO'}")
    sys.exit(not all(limits.values()))


if __name__ == "__main__":
    main()
