"""Does propagating a slice beat copying it to its neighbours?

    python benchmarks/propagate.py IMAGES LABELS [--model RUN] [--steps N]

Each case gives one slice of its dense label: the middle one of those that hold a structure. The others are scored.
With `--steps`, a model first learns from those given slices alone, as in `semiweak propagate`.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from monai_semiweak import bundle
from monai_semiweak.active import propagate
from monai_semiweak.active.learning import learn, with_prediction
from monai_semiweak.annotations import Annotation
from monai_semiweak.data.dataset import Case, Classes, Dataset
from monai_semiweak.data.formats import find_scans, read_label_map, read_labels, read_scan
from monai_semiweak.data.scan import slice_axis
from monai_semiweak.engine.metrics import confusion, mean_dice

REACHES = {"1 away": 1, "Up to 3 away": 3, "All other slices": np.inf}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--model", type=Path, help="a bundle that was not trained on these cases")
    parser.add_argument("--cases", type=int, help="use only the first few")
    parser.add_argument("--steps", type=int)
    options = parser.parse_args()

    models = {"Propagated": None}
    if options.model:
        models["Propagated with a model's features"] = bundle.load_model(options.model)
    truths = {name: path for name, (path,) in find_scans(options.labels, 1).items()}
    count = 1 + max(int(read_label_map(path).voxels.max()) for path in truths.values())
    classes = Classes(tuple(map(str, range(count))), tuple(range(count)))
    counts = defaultdict(lambda: defaultdict(list))
    cases = {}
    for name, paths in list(find_scans(options.images, 1).items())[: options.cases]:
        scan = read_scan(paths)
        axis = slice_axis(scan.shape, scan.spacing)
        truth = np.moveaxis(read_labels(truths[name], scan, classes), axis, -1)
        given = int(np.median(np.flatnonzero(truth.any((0, 1)))))
        away = np.abs(np.arange(truth.shape[-1]) - given)
        annotation = Annotation.from_labels(np.moveaxis(np.where(away == 0, truth, count), -1, axis), count)
        cases[Case(name, lambda given=(scan, annotation): given, name)] = axis, truth, given, away
    learned = options.steps and learn(Dataset(classes, ("image",), tuple(cases)), steps=options.steps)

    for case, (axis, truth, given, away) in cases.items():
        scan, annotation = case.load()
        drafts = {way: propagate(scan, annotation, model) for way, model in models.items()}
        if learned:
            drafts["Learned from all given slices"] = with_prediction(
                drafts["Propagated"], learned.segment(scan), annotation
            )
        results = {way: np.moveaxis(draft, axis, -1) for way, draft in drafts.items()}
        results |= {f"Copied {reach} each way": truth[..., [given]] * (away <= reach) for reach in range(1, 17)}
        for way, result in results.items():
            for title, reach in REACHES.items():
                scored = (away > 0) & (away <= reach)
                counts[way][title].append(confusion(result[..., scored], truth[..., scored], count))

    scores = {way: [100 * mean_dice(one, classes.foreground) for one in by.values()] for way, by in counts.items()}
    # Copying gets the reach that suits these very cases best.
    best_copy = max((way for way in scores if way not in drafts), key=lambda way: scores[way][-1])
    print(f"| Dice | {' | '.join(REACHES)} |\n|---|---|---|---|")
    for way in (best_copy, *drafts):
        print(f"| {way} | {' | '.join(f'{score:.1f}' for score in scores[way])} |")


if __name__ == "__main__":
    main()
