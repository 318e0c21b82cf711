"""What boxes or clicks are worth, against masks on the same slices. Run nothing else beside it.

    python benchmarks/prompts.py MATERIAL                  Dice of trained models on the test splits
    python benchmarks/prompts.py MATERIAL --outlines       Dice of the outlines themselves, with no training

MATERIAL is as for `suite.py`. Each structure on a drawn slice gets its tight box, or one click at its medoid, and the
manifest says that these are exhaustive. `--anywhere` clicks at a random pixel in the structure's inner half.
"""

import argparse
import json
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage
from suite import output_of

from monai_semiweak.annotations import derive
from monai_semiweak.data.dataset import Dataset
from monai_semiweak.data.layouts import open_dataset
from monai_semiweak.pretrained import SAM2
from monai_semiweak.prompts.outlines import Outlines
from monai_semiweak.prompts.proposing import Allowance, propose
from monai_semiweak.prompts.sam import PromptModel

KINDS = ("masks", "boxes", "points")


def weakened(masks: Dataset, kind: str, anywhere: bool) -> dict:
    """A manifest with boxes or points in place of each annotated slice."""
    classes, cases, rng = masks.classes, {}, np.random.default_rng(0)
    for case in masks.cases:
        scan, annotation = case.load()
        entry = cases[case.name] = {"image": str(scan.source)}
        if not (slices := np.flatnonzero(annotation.drawn.all((0, 1))).tolist()):
            continue
        entry.update({kind: [], f"exhaustive_{kind}": {"k": slices}, "tight_boxes": True})
        for k in slices:
            plane = annotation.index[..., k]
            pairs = zip(derive.boxes(plane, classes.foreground), derive.points(plane, classes.foreground))
            for (label, box), (_, point) in pairs:
                if anywhere:
                    pieces, _ = ndimage.label(plane == label, np.ones((3, 3)))
                    depth = ndimage.distance_transform_edt(np.pad(pieces == pieces[point], 1))[1:-1, 1:-1]
                    point = rng.choice(np.argwhere(depth >= depth.max() / 2)).tolist()
                i, j = [[start, stop - 1] for start, stop in zip(box.start, box.stop)] if kind == "boxes" else point
                entry[kind].append({"class": classes.names[label], "i": i, "j": j, "k": k})
    names = {classes.names[label]: classes.values[label] for label in classes.foreground}
    return {"version": 1, "classes": names, "channels": masks.channels, "cases": cases}


def dice_of_outlines(weak: Dataset, masks: Dataset) -> float:
    """The mean over the classes of each annotated slice."""
    shown = {case: {one.label for one in case.load()[1].presences} for case in weak.cases}
    structures = propose(PromptModel(SAM2), {case: own for case, own in shown.items() if own}, Allowance(1e9, False))
    outlines, truths = Outlines(tuple(weak.classes.foreground), structures), {one.name: one for one in masks.cases}
    scores = []
    for case in filter(shown.get, weak.cases):
        found, truth = outlines.case(case).load()[1].index, truths[case.name].load()[1].index
        for label in shown[case]:
            for k in np.flatnonzero((truth == label).any((0, 1))):
                own, true = found[..., k] == label, truth[..., k] == label
                scores.append(2 * (own & true).sum() / (own.sum() + true.sum()))
    return 100 * float(np.mean(scores))


def dice_of_model(data: Path, run: Path, source: Path, options: list[str]) -> float:
    output_of("semiweak", "train", data, "--out", run, "--device", "cpu", "--resume", *options)
    output_of("semiweak", "predict", run, source / "imagesTs", "--out", run / "predicted", "--overwrite")
    scores = output_of(sys.executable, source.parents[1] / "tools/score.py", run / "predicted", source / "labelsTs")
    return float(re.findall(r"\d+\.\d+", scores)[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("material", type=Path)
    parser.add_argument("--tasks", nargs="+", default=["polyps", "nodules", "fetal_head"])
    parser.add_argument("--kinds", nargs="+", default=KINDS, choices=KINDS)
    parser.add_argument("--slices", default="48")
    parser.add_argument("--draw", default="0")
    parser.add_argument("--options", default="--minutes 5", help="for `semiweak train`, as in --options='--steps 300'")
    parser.add_argument("--outlines", action="store_true")
    parser.add_argument("--anywhere", action="store_true")
    parser.add_argument("--keep", type=Path, help="keep the runs in this folder, and do not repeat those in it")
    args = parser.parse_args()

    kinds = [kind for kind in args.kinds if not (args.outlines and kind == "masks")]
    print(f"| Task | {' | '.join(kinds)} |\n|---|" + "--:|" * len(kinds))
    with tempfile.TemporaryDirectory() as scratch:
        for task in args.tasks:
            folder = (args.keep or Path(scratch)).absolute() / f"{task}_{args.slices}_{args.draw}"
            source, masks, scores = args.material.absolute() / "data" / task, folder / "masks", []
            if not masks.exists():
                drawing = ("--slices", args.slices, "--draw", args.draw)
                output_of(sys.executable, args.material / "tools/make_task.py", source, masks, *drawing)
            for kind in kinds:
                data = masks if kind == "masks" else folder / f"{kind}.json"
                if kind != "masks":
                    data.write_text(json.dumps(weakened(open_dataset(masks), kind, args.anywhere)))
                if args.outlines:
                    scores.append(dice_of_outlines(open_dataset(data), open_dataset(masks)))
                else:
                    options = ["--seed", args.draw, *args.options.split()]
                    scores.append(dice_of_model(data, folder / f"run_{kind}", source, options))
            print(f"| `{task}` | {' | '.join(f'{score:.1f}' for score in scores)} |", flush=True)


if __name__ == "__main__":
    main()
