"""How well the order of review, the flags and the estimate agree with the suite's test splits.

    python benchmarks/suite.py MATERIAL --name folds --options='--folds 3' --keep RUNS
    python benchmarks/review.py MATERIAL RUNS

RUNS has a folder for each task, with its `data` and its `run`. They are left as they are. A run without folds has no
estimate, and one that does not describe its training scans gets that from its data.
"""

import argparse
import tempfile
from functools import cache
from pathlib import Path

import nibabel as nib
import numpy as np
from PIL import Image
from scipy.stats import spearmanr
from suite import GROUPS

from monai_semiweak.bundle import FolderPredictor, load_model, scans_for
from monai_semiweak.data.formats import find_scans, read_scan
from monai_semiweak.engine.evaluation.accuracy import Accuracy
from monai_semiweak.engine.evaluation.validation import is_wide
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.engine.inference.review.ranking import Flag
from monai_semiweak.engine.inference.review.training_scans import TrainingScans
from monai_semiweak.engine.inference.review.traits import Traits
from monai_semiweak.engine.inference.review.unlike import differences
from monai_semiweak.errors import InputError

LEAST_CASES = 20


def read(path: Path) -> np.ndarray:
    return np.asarray(Image.open(path) if path.suffix == ".png" else nib.load(path).dataobj)


def class_dice(predicted: Path, true: Path, values: tuple[int, ...]) -> list[float]:
    """Apart from the product's own metrics. NaN where neither file holds the class."""
    both = np.stack([read(predicted), read(true)])
    return [2 * masks.all(0).sum() / masks.sum() if masks.any() else np.nan for masks in (both == n for n in values)]


@cache
def traits_in(images: Path, channels: int) -> list[Traits]:
    """Of the scans that `predict` does not refuse for their number of channels."""
    found = []
    for paths in find_scans(images, channels).values():
        try:
            scan = read_scan(paths, channels=channels)
        except InputError:
            continue
        found += [Traits.of(scan)] if len(scan.voxels) == channels else []
    return found


def flagged(model: Model, images: Path) -> list[bool]:
    """As `predict` decides it, which needs no network. A model of volumes refuses single pictures."""
    plan = model.plan
    scans = [scan for scan in traits_in(images, len(plan.channels)) if len(scan.spacing) >= plan.spatial_dims]
    return [bool(differences(scan, plan, model.training_scans)) for scan in scans]


def share(flags: list[bool]) -> str:
    return f"{sum(flags)} of {len(flags)} ({np.mean(flags):.1%})" if flags else "none"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("material", type=Path)
    parser.add_argument("runs", type=Path)
    args = parser.parse_args()

    folders = [weights.parents[2] for weights in sorted(args.runs.glob("*/run/models/model.pt"))]
    datasets = {args.material / "data" / task.rpartition("_")[0] for task in GROUPS["suite"]}
    correlations, own, others, estimates = [], [], [], []
    print("| Task | Cases | Rank correlation | Own scans flagged | Others' flagged | Dice | Estimate | Too little |")
    print("|---|--:|--:|--:|--:|--:|--:|---|")
    for folder in folders:
        source = args.material / "data" / folder.name.split("-")[0].rpartition("_")[0]
        model, accuracy = load_model(folder / "run"), Accuracy.load(folder / "run")
        if not model.training_scans:
            model.training_scans = TrainingScans.of(traits_in(folder / "data/imagesTr", len(model.plan.channels)))
        with tempfile.TemporaryDirectory() as out:
            predictor = FolderPredictor(model, scans_for(model, source / "imagesTs"), out)
            predictor.run()
            rows, values = predictor.review.rows, model.plan.classes.values[1:]
            scores = [class_dice(Path(out, row.case.file), source / "labelsTs" / row.case.file, values) for row in rows]
        dice = float(np.nanmean(scores, 0).mean())
        correlation = spearmanr([row.rank for row in rows], np.nanmean(scores, 1), nan_policy="omit")[0]
        correlations += [correlation] * (len(rows) >= LEAST_CASES)
        its_own = [Flag.UNLIKE in dict(row.flags) for row in rows]
        foreign = [flag for other in datasets - {source} for flag in flagged(model, other / "imagesTs")]
        own, others, estimate = own + its_own, others + foreign, " | "
        if accuracy and accuracy.dice:
            low, high = interval = accuracy.dice.interval or (0, 1)
            estimates.append((low <= dice <= high, not is_wide(interval), low <= dice <= high or bool(accuracy.doubts)))
            estimate = f"{accuracy.dice.percent('{}')} | {'yes' if accuracy.doubts else 'no'}"
        cells = f"`{source.name}`", len(rows), f"{correlation:.2f}", share(its_own), share(foreign), f"{100 * dice:.1f}"
        print("|", " | ".join(map(str, cells)), "|", estimate, "|", flush=True)

    print(f"\nRank correlation, of {len(correlations)} tasks with {LEAST_CASES} cases: {np.mean(correlations):.2f}")
    print(f"Flagged as unlike: {share(own)} of a task's own scans, and {share(others)} of other tasks'")
    for title, column in zip(("holds the Dice", "is narrow", "holds it or says too little"), zip(*estimates)):
        print(f"The interval {title}: {sum(column)} of {len(column)}")


if __name__ == "__main__":
    main()
