"""Each command's time and peak memory, start-up included, on a small and a large generated dataset. Linux only.

python -m benchmarks.commands
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SEMIWEAK = Path(sys.executable).with_name("semiweak")
# Training cases, and the shape and spacing of each. Two more are predicted.
DATASETS = {"Small": (6, (48, 48, 32), (2, 2, 2)), "Large": (6, (320, 320, 160), (1, 1, 1.5))}
COMMANDS = (
    "check data",
    "draft data --out draft.yaml",
    "simulate data --out sparse --slices 12",
    "train sparse --out run --steps 60",
    "predict run data/imagesTs --out predicted",
    "evaluate predicted data/labelsTs",
    "export run --out run.zip",
    "suggest sparse --model run",
    "propagate sparse --out propagated --minutes 0",
)


def write_dataset(folder: Path, cases: int, shape: tuple[int, ...], spacing: tuple[float, ...]) -> None:
    # Imported here, in a process of its own, since a command's peak memory starts from that of its parent.
    from benchmarks.speed_scans import CLASSES, organs
    from monai_semiweak.data.formats import write_scan
    from monai_semiweak.data.scan import Scan

    for seed in range(cases + 2):
        (scan, labels), split = organs(shape, spacing, seed), "Tr" if seed < cases else "Ts"
        write_scan(scan, folder / f"images{split}" / f"case{seed}_0000.nii.gz")
        write_scan(Scan(labels[None], scan.affine), folder / f"labels{split}" / f"case{seed}.nii.gz")
    labels = dict(zip(CLASSES.names, CLASSES.values))
    description = {"channel_names": {0: "MRI"}, "labels": labels, "numTraining": cases, "file_ending": ".nii.gz"}
    (folder / "dataset.json").write_text(json.dumps(description))


def measure(command: str, folder: Path) -> str:
    """Three cells: the seconds that passed, the seconds of all cores together, and the peak in MB."""
    log, start = folder / "output.txt", time.perf_counter()
    with log.open("w") as output:
        process = subprocess.Popen([SEMIWEAK, *command.split()], cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"semiweak {command} failed:\n{log.read_text()}")
    seconds, busy = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return f"{seconds:.1f} | {busy:.1f} | {usage.ru_maxrss * 1024 / 1e6:,.0f}"


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folders = [Path(temporary, name) for name in DATASETS]
        with multiprocessing.Pool(1) as pool:
            pool.starmap(write_dataset, [(folder / "data", *DATASETS[folder.name]) for folder in folders])
        print("| Command |", *(f"{name}, s | CPU, s | MB |" for name in DATASETS))
        print("|---|" + "---:|" * 3 * len(DATASETS))
        for command in COMMANDS:
            print(f"| `{command}` |", *(f"{measure(command, folder)} |" for folder in folders), flush=True)


if __name__ == "__main__":
    main()
