"""The classes of label files that no dataset describes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from monai_semiweak.data.formats import (
    is_segmentation,
    read_label_map,
    segment_names,
)
from monai_semiweak.data.formats.files import is_rtstruct
from monai_semiweak.data.formats.folders import is_picture
from monai_semiweak.data.formats.guards import reading
from monai_semiweak.data.formats.images import format_module, read_file
from monai_semiweak.errors import InputError

_MAX_UNNAMED = 500  # classes; the largest atlases have a few hundred


def is_cine(path: Path) -> bool:
    if is_picture(path) or is_segmentation(path):
        return False
    with reading(path):
        return format_module(path).count_channels(path) > 1


def _counts(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """A label file's values and how often each occurs. Runs of one value are long, so only their starts are sorted."""
    voxels = (read_file(path) if is_cine(path) else read_label_map(path)).voxels.ravel("K")
    starts = np.append(0, np.flatnonzero(voxels[1:] != voxels[:-1]) + 1)
    values, which = np.unique(voxels[starts], return_inverse=True)
    return np.rint(values).astype(int), np.bincount(which, np.diff(starts, append=len(voxels)))


def values_in(pairs: Sequence[tuple[Path, Path]], ignored: set[int]) -> dict[str, int]:
    """Each value in the files as a class. One that looks like a mark for unannotated voxels is refused."""
    names: dict[int, str] = {}
    segments: dict[int, str] = {}
    predicted: set[int] = set()
    doubtful: dict[int, Path] = {}
    for prediction, truth in pairs:
        predicted.update(_counts(prediction)[0].tolist())
        if is_rtstruct(truth):
            raise InputError(f"{truth} has names but no values. Give each class, as in --class liver=1.")
        values, counts = _counts(truth)
        for name, value in segment_names(truth).items():
            # A plain label map has only values to go by, and Slicer gives them out in the order of drawing.
            if segments.setdefault(value, name).casefold() != name.casefold() and not is_segmentation(prediction):
                raise InputError(
                    f"the value {value} is {name!r} in {truth}, but {segments[value]!r} in an earlier truth. "
                    f'Give each class with its value in the predictions, as in --class "{name}={value}".'
                )
        names |= segments
        for value, share in zip(values.tolist(), counts / counts.sum()):
            names.setdefault(value, str(value))
            if value < 0 or value == 255 or share > 0.5:
                doubtful.setdefault(value, truth)
        if len(names.keys() | predicted) > _MAX_UNNAMED:
            raise InputError(
                f"{prediction} and {truth} bring the label values to over {_MAX_UNNAMED}. "
                "Give label maps, not images; or name the classes, as in --class lesion=1."
            )
    for value in doubtful.keys() - predicted - ignored - {0}:
        raise InputError(
            f"{doubtful[value]} holds the value {value}, which no prediction does. If it means unannotated, add "
            f"--ignore {value}. If it is a class, name the classes, as in --class lesion={value}."
        )
    return {names.get(value, str(value)): value for value in (names.keys() | predicted) - {0}}
