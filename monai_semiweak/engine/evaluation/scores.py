"""Scoring predicted label files against the truth. docs/evaluating.md defines each result."""

from __future__ import annotations

import csv
import io
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage
from tqdm import tqdm

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import is_segmentation, read_label_map, read_labels
from monai_semiweak.data.formats.grids import index_map
from monai_semiweak.data.formats.guards import check_size
from monai_semiweak.data.manifest.classes import class_number
from monai_semiweak.data.manifest.entry import MaskSettings
from monai_semiweak.data.manifest.masks import annotated_part
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine import metrics
from monai_semiweak.engine.evaluation.pairing import Pair, Pairing, pair_up
from monai_semiweak.errors import InputError
from monai_semiweak.spreadsheet import spreadsheet_cell


class Score(NamedTuple):
    """One class in one case. What is undefined is NaN. Voxels are counted where the truth is annotated."""

    case: str
    name: str
    dice: float
    iou: float
    hd95_mm: float
    surface_dice: float
    truth_ml: float
    predicted_ml: float
    truth_voxels: int
    predicted_voxels: int
    shared_voxels: int


@dataclass(frozen=True, eq=False)
class Evaluation:
    """`confusions` follow `pairing.pairs`. `sparse` names the cases whose truth has unannotated voxels."""

    pairing: Pairing
    scores: list[Score]
    confusions: list[np.ndarray]
    sparse: list[str]

    @property
    def mean_dice(self) -> float:
        return metrics.mean_dice(self.confusions, self.pairing.classes.foreground)

    @property
    def pooled_miou(self) -> float:
        return metrics.pooled_miou(self.confusions, self.pairing.classes.foreground)

    def to_csv(self) -> str:
        """A row for each case and class, in which what is undefined is empty."""
        text = io.StringIO()
        rows = ([spreadsheet_cell(value) for value in score] for score in self.scores)
        csv.writer(text).writerows([("case", "class", *Score._fields[2:]), *rows])
        return text.getvalue()


def evaluate(
    predictions: Path | str,
    truth: Path | str,
    *,
    classes: Mapping[str, int] | None = None,
    ignore: Sequence[int] = (),
    slices: Literal["all", "painted"] | None = None,
    tolerance: float = 1.0,
) -> Evaluation:
    """Score a file or folder of predictions. `classes`, `ignore` and `slices` are the command's options.

    `tolerance` is the surface Dice's, in millimetres.
    """
    pairing = pair_up(
        Path(predictions), Path(truth), classes, MaskSettings(unannotated=list(ignore) or None, slices=slices)
    )
    result = Evaluation(pairing, [], [], [])
    for pair in tqdm(pairing.pairs, "Scoring", leave=False, unit="case", delay=2, disable=None):
        predicted, true, grid = _read(pair, pairing)
        counts = metrics.confusion(predicted, true, len(pairing.classes))
        dense = counts.sum() == true.size
        result.confusions.append(counts)
        if not dense:
            result.sparse.append(pair.case)
        distances = dict(_surface_distances(predicted, true, pairing.classes, grid.spacing)) if dense else {}
        ml = abs(np.linalg.det(grid.affine[:3, :3])) / 1000 if dense and min(grid.shape) > 1 else np.nan
        dice, iou = metrics.dice(counts), metrics.iou(counts)
        for label in pairing.classes.foreground:
            found = distances.get(label)
            surface = (found.hausdorff(), found.dice(tolerance)) if found else (np.nan, np.nan)
            voxels = int(counts[label].sum()), int(counts[:, label].sum()), int(counts[label, label])
            name, volumes = pairing.classes.names[label], (voxels[0] * ml, voxels[1] * ml)
            result.scores.append(Score(pair.case, name, dice[label], iou[label], *surface, *volumes, *voxels))
    return result


def _read(pair: Pair, pairing: Pairing) -> tuple[np.ndarray, np.ndarray, Scan]:
    """The class numbers of prediction and truth, and the grid that both are on."""
    classes, grid = pairing.classes, _grid(pair)
    true = read_labels(pair.truth, grid, classes, pair.settings.unannotated or (), pairing.priority)
    try:
        true = annotated_part(true, pair.settings.slices, classes, grid.spacing)
    except InputError as error:
        cause, _, remedy = str(error).partition("\n")
        if pair.settings.slices is None:
            remedy = "Add --slices painted if only those slices were annotated, or --slices all if the truth is dense."
        raise InputError(f"{pair.truth}: {cause}. {remedy}") from error
    if (true == len(classes)).all():
        raise InputError(f"{pair.truth} has no annotated voxel to score. Leave it out of the truth.")
    predicted = read_labels(pair.prediction, grid, classes, priority=pairing.priority)
    if uncovered := np.count_nonzero((predicted == len(classes)) & (true < len(classes))):
        raise InputError(
            f"{pair.prediction} does not reach {uncovered:,} annotated voxels of {pair.truth}. "
            "Check that they belong together, and predict the whole image."
        )
    if classes.background:
        for name in pair.settings.not_annotated or ():  # nobody looked for it, so finding it is no mistake
            label = class_number(name, classes)
            predicted[predicted == label] = true[true == label] = 0
    return predicted, true, grid


def _grid(pair: Pair) -> Scan:
    """The truth's. A segmentation may be cropped to its segments, so it grows to hold the prediction's mistakes too."""
    truth = read_label_map(pair.truth)
    if not is_segmentation(pair.truth):
        return truth
    prediction = read_label_map(pair.prediction)
    matrix = index_map(prediction, truth, cropped=True)
    corners = np.array(list(itertools.product(*((0, size - 1) for size in prediction.shape))))
    reached = np.rint(corners @ matrix[:3, :3].T + matrix[:3, 3]).astype(int)
    start, stop = np.minimum(reached.min(axis=0), 0), np.maximum(reached.max(axis=0) + 1, truth.shape)
    check_size(pair.prediction, (stop - start).tolist())
    affine = truth.affine.copy()
    affine[:, 3] = truth.affine @ [*start, 1]
    return Scan(np.broadcast_to(np.uint8(0), (1, *(stop - start))), affine, truth.source)


def _surface_distances(
    predicted: np.ndarray, true: np.ndarray, classes: Classes, spacing: np.ndarray
) -> Iterator[tuple[int, metrics.SurfaceDistances]]:
    """For each class that either map holds. One pass finds all their boxes, however many classes there are."""
    if true.flags.f_contiguous:  # as files store it, while scipy is several times quicker in the other order
        predicted, true, spacing = predicted.T, true.T, spacing[::-1]
    numbered = (labels if classes.background else labels + 1 for labels in (predicted, true))
    boxes = zip(*(ndimage.find_objects(labels, len(classes.foreground)) for labels in numbered))
    for label, both in zip(classes.foreground, boxes):
        if any(both):
            # With a margin, so that a structure on one slice is not taken for a 2D image.
            spans = zip(*filter(None, both))
            key = tuple(slice(max(min(s.start for s in span) - 1, 0), max(s.stop for s in span) + 1) for span in spans)
            yield label, metrics.SurfaceDistances.between(predicted[key] == label, true[key] == label, spacing.tolist())
