"""Writing simulated annotation as a folder with a manifest. Images stay where they are."""

from __future__ import annotations

import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from tqdm import tqdm

from monai_semiweak import atomic
from monai_semiweak.annotations import Region
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import write_scan
from monai_semiweak.data.layouts import find_layout, open_dataset
from monai_semiweak.data.manifest import Entry, Manifest
from monai_semiweak.data.manifest.fields import AXES
from monai_semiweak.data.scan import Scan
from monai_semiweak.data.simulate import Recipe
from monai_semiweak.data.simulate.recipe import Statement, Task, assign, carry_out
from monai_semiweak.errors import InputError


def write_simulated(data: Path, out: Path, recipe: Recipe) -> dict[str, list[Task]]:
    """Write what `simulate` gives in memory to the new or empty folder `out`. Returns each training case's tasks."""
    if out.exists() and (out.is_file() or any(not file.name.startswith(".") for file in out.iterdir())):
        raise InputError(f"{out} already exists and is not an empty folder. Choose another, or delete it.")
    dataset = open_dataset(data)
    if not (layout := find_layout(data)):
        raise InputError(f"{data} has no image files for a manifest to name; semiweak study simulates on it in memory")
    source, _ = layout
    classes, tasks = dataset.classes, assign(dataset.cases, recipe)
    unannotated = max(classes.values) + 1
    values = np.array([*classes.values, unannotated], np.int32)
    entries = {}
    try:
        for case in tqdm(dataset.cases + dataset.validation, "Writing", leave=False, delay=2, disable=None):
            entry: dict[str, Any] = {"image": source.cases[case.name].image, "patient": case.patient}
            if own := tasks.get(case.name, [Task("mask", 2)]):  # a validation case keeps its whole mask
                scan, dense = case.load()
                simulated = carry_out(own, dense, classes, scan.spacing)
                if (simulated.drawn < len(classes)).any():
                    entry["mask"] = out / "labels" / f"{quote(case.name, safe=' ')}.nii.gz"
                    write_scan(Scan(values[simulated.drawn][None], scan.affine, scan.source), entry["mask"])
                entry |= _weak_keys(simulated.statements, classes, scan.shape)
            entries[case.name] = Entry(**entry)
        Manifest(
            classes=dict(zip(classes.names, classes.values)),
            background=classes.background,
            channels=list(dataset.channels),
            slices="all",
            numbering="file",
            unannotated=[unannotated],
            tight_boxes=True,
            validation=[case.name for case in dataset.validation],
            cases=dict(sorted(entries.items())),
        ).save(out / "manifest.json")
    except BaseException:
        shutil.rmtree(out / "labels", ignore_errors=True)
        raise
    atomic.write_text(out / "recipe.json", json.dumps({"version": 1} | asdict(recipe), indent=2) + "\n")
    return tasks


def _weak_keys(statements: Sequence[Statement], classes: Classes, shape: Sequence[int]) -> dict[str, Any]:
    """The keys of a manifest's case that say the same as `statements`."""
    keys: dict[str, Any] = {}
    for (kind, axis, position), within, marks in statements:
        whole = within == Region.whole(shape)
        if kind == "image":
            names = [classes.names[label] for label, _ in marks]
            if whole:
                keys["image_labels"] = names
            else:
                keys.setdefault("slice_labels", {}).setdefault(AXES[axis], {})[position] = names
            continue
        key = "boxes" if kind == "box" else "points"
        keys.setdefault(key, [])
        for label, region in marks:
            place = zip(region.start, np.subtract(region.stop, 1).tolist()) if kind == "box" else region.start
            keys[key].append(dict(zip(("class", *AXES), (classes.names[label], *place))))
        if whole:
            keys[f"exhaustive_{key}"] = "all"
        else:
            keys.setdefault(f"exhaustive_{key}", {}).setdefault(AXES[axis], []).append(position)
    return keys
