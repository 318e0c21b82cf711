"""Do suggested slices teach more than random ones? Simulated annotation, with dense labels playing the expert.

    python benchmarks/suggest.py DATA --out FOLDER

DATA is densely labelled. Its last cases are kept for scoring. Run the command again to go on where it stopped.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from monai_semiweak import bundle
from monai_semiweak.active import suggest
from monai_semiweak.annotations import Annotation, Region
from monai_semiweak.atomic import write_text
from monai_semiweak.data.dataset import Case, Dataset
from monai_semiweak.data.formats import find_scans
from monai_semiweak.data.layouts import open_dataset
from monai_semiweak.data.manifest import Entry, Manifest
from monai_semiweak.engine.evaluation.validation import estimate

# Each arm adds slices by a strategy to those of an earlier arm, whose model it may ask.
ARMS = {
    "6 by diversity": (None, "diversity", 6),
    "12 by uncertainty": ("6 by diversity", "uncertainty", 6),
    "12 by diversity": ("6 by diversity", "diversity", 6),
    "12 at random": (None, "random", 12),
    "24 at random": ("12 at random", "random", 12),
}
# Fixed here, so that the comparison does not move with the planner's choice.
TRAINING = {"optimiser": {"name": "adamw", "learning_rate": 0.003, "weight_decay": 0.01}}


def annotated(case: Case, slices: list) -> Case:
    """The case with only these of its slices annotated."""
    scan, dense = case.load()
    labels = np.full(scan.shape, dense.num_classes)
    own = [(axis, index) for name, axis, index in slices if name == case.name]
    for axis, index in own:
        key = Region.slice(scan.shape, axis, index).key
        labels[key] = dense.index[key]
    loaded = scan, Annotation.from_labels(labels, dense.num_classes)
    return replace(case, load=lambda: loaded, signature=f"{case.signature} {own}")


def play(dataset: Dataset, scored: dict[str, list[Case]], arm: str, draw: int, folder: Path, steps: int) -> dict:
    """The arm's slices, and its model's Dice on each group of `scored`."""
    file = folder / f"{arm}.json"
    if file.exists():
        record = json.loads(file.read_text())
    else:
        earlier, strategy, count = ARMS[arm]
        slices = json.loads((folder / f"{earlier}.json").read_text())["slices"] if earlier else []
        model = bundle.load_model(folder / earlier) if strategy == "uncertainty" else None
        pool = [annotated(case, slices) for case in dataset.cases]
        slices += [(one.case, one.axis, one.index) for one in suggest(pool, count, model, strategy=strategy, seed=draw)]
        cases = tuple(annotated(case, slices) for case in dataset.cases if any(case.name == one[0] for one in slices))
        options = {"method": "supervised", "steps": steps, "seed": draw, "cache": folder.parent / "cache"}
        bundle.train(replace(dataset, cases=cases), folder / arm, resume=True, changes=TRAINING, **options)
        record = {"slices": slices}
    for group in scored.keys() - record.keys():
        record[group] = 100 * estimate(bundle.load_model(folder / arm), scored[group]).dice
    write_text(file, json.dumps(record))
    return record


def test_split(data: Path, dataset: Dataset) -> list[Case]:
    masks = find_scans(data / "labelsTs", 1)
    images = find_scans(data / "imagesTs", len(dataset.channels))
    cases = {name: Entry(image=list(files), mask=masks[name][0]) for name, files in images.items()}
    classes = dict(zip(dataset.classes.names, dataset.classes.values))
    return list(Manifest(classes=classes, channels=dataset.channels, slices="all", cases=cases).to_dataset().cases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--scored", type=int, default=30, help="cases kept for scoring")
    parser.add_argument("--pool", type=int, default=60, help="cases that a draw may choose from")
    parser.add_argument("--test", action="store_true", help="also score on imagesTs; only once a strategy is chosen")
    options = parser.parse_args()

    dataset = open_dataset(options.data)
    cases = sorted(dataset.cases, key=lambda case: case.name)
    cases, scored = cases[: -options.scored], {"held out": cases[-options.scored :]}
    if options.test:
        scored["test"] = test_split(options.data, dataset)
    records: dict[str, list[dict]] = {arm: [] for arm in ARMS}
    for draw in range(options.draws):
        # A pool of its own makes a draw differ for strategies that leave little to chance.
        pool = tuple(cases[n] for n in np.random.default_rng(draw).permutation(len(cases))[: options.pool])
        folder = options.out / f"{options.steps} steps, {options.pool} and {options.scored} cases, draw {draw}"
        for arm in ARMS:
            records[arm].append(play(replace(dataset, cases=pool), scored, arm, draw, folder, options.steps))
            print(f"draw {draw}, {arm}: Dice {records[arm][-1]['held out']:.1f}", flush=True)
    print(f"\n| Slices | {' | '.join(f'Dice, {group} (each draw)' for group in scored)} |\n|---|{'---|' * len(scored)}")
    for arm, draws in records.items():
        columns = ([record[group] for record in draws] for group in scored)
        cells = (f"{np.mean(dice):.1f} ({', '.join(f'{one:.1f}' for one in dice)})" for dice in columns)
        print(f"| {arm} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
