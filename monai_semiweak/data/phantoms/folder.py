import json
from collections.abc import Sequence
from pathlib import Path

import nibabel as nib
import numpy as np

from monai_semiweak.atomic import atomic, write_text
from monai_semiweak.data.phantoms.kinds import make_phantom, phantom_of
from monai_semiweak.errors import InputError


def write_phantoms(
    folder: Path, kind: str, *, cases: int, test_cases: int = 0, slices: int | None = None, seed: int = 0
) -> Path:
    """Write a dataset in nnU-Net's raw layout into a new or empty `folder`, and return that folder.

    With `slices`, the training cases have only that many annotated slices in all, along the last axis. Between them
    they show every class. The rest is the `ignore` label, and a case with no annotated slice has no label file.
    """
    phantom = phantom_of(kind)
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty; name a new folder for the phantoms")
    # Streams of their own, so that the test cases do not depend on the training set.
    train_rng, test_rng, slice_rng = np.random.default_rng(seed).spawn(3)
    train = [make_phantom(kind, case) for case in train_rng.integers(2**63, size=cases).tolist()]
    test = [make_phantom(kind, case) for case in test_rng.integers(2**63, size=test_cases).tolist()]

    values = {name: value for value, name in enumerate(phantom.classes)}
    if slices is not None:
        values["ignore"] = len(phantom.classes)
        chosen = _choose_slices([labels for _, labels in train], slices, slice_rng)
        for (_, labels), annotated in zip(train, chosen):
            labels[..., ~annotated] = values["ignore"]

    for number, (scan, labels) in enumerate(train + test):
        name, split = f"{kind}_{number:03d}", "Tr" if number < cases else "Ts"
        for channel, voxels in enumerate(scan.voxels):
            _write(folder / f"images{split}" / f"{name}_{channel:04d}.nii.gz", voxels.round().astype("i2"), scan.affine)
        if labels.min() < len(phantom.classes):
            _write(folder / f"labels{split}" / f"{name}.nii.gz", labels, scan.affine)

    description = {
        "name": f"{kind} phantoms",
        "description": f"Generated phantoms ({kind}, seed {seed}), not scans. They prove no accuracy on real data.",
        "channel_names": dict(enumerate(phantom.channels)),
        "labels": values,
        "numTraining": cases,
        "file_ending": ".nii.gz",
    }
    if slices is None:
        description["slices"] = "all"  # a flat structure could pass for a few painted slices
    write_text(folder / "dataset.json", json.dumps(description, indent=2) + "\n")
    return folder


def _choose_slices(label_maps: Sequence[np.ndarray], count: int, rng: np.random.Generator) -> np.ndarray:
    """(cases, slices), true for `count` slices: enough to show every class, and the rest spread from end to end.

    A network that never saw an annotated slice near the ends of a volume guesses wildly there.
    """
    shown = [set(np.unique(plane).tolist()) for labels in label_maps for plane in np.moveaxis(labels, -1, 0)]
    if not 1 <= count <= len(shown):
        raise InputError(f"slices must be from 1 to {len(shown)}, the number that these phantoms have, not {count}")
    left, missing = rng.permutation(len(shown)).tolist(), set().union(*shown)
    while missing:
        best = left.pop(int(np.argmax([len(shown[candidate] & missing) for candidate in left])))
        missing -= shown[best]
    spare = count - (len(shown) - len(left))
    if spare < 0:
        raise InputError(f"{count} slices of these phantoms do not show every class; ask for {count - spare} or more")
    depth = label_maps[0].shape[-1]
    for position in np.linspace(0, depth - 1, spare):
        left.pop(int(np.abs(np.array(left) % depth - position).argmin()))
    return ~np.isin(np.arange(len(shown)), left).reshape(-1, depth)


def _write(path: Path, voxels: np.ndarray, affine: np.ndarray) -> None:
    image = nib.Nifti1Image(voxels, affine)
    image.header.set_xyzt_units("mm")
    with atomic(path) as partial:
        nib.save(image, partial)
