"""Scoring predicted label files against the truth. docs/evaluating.md defines each result."""

from __future__ import annotations

import csv
import io
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage
from tqdm import tqdm

from monai_semiweak.annotations import Note
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import is_segmentation, read_label_map, read_labels, segment_names
from monai_semiweak.data.formats.files import is_rtstruct
from monai_semiweak.data.formats.grids import index_map
from monai_semiweak.data.formats.guards import check_size
from monai_semiweak.data.formats.images import read_file
from monai_semiweak.data.formats.segments import match_name
from monai_semiweak.data.manifest.by_index import aligned
from monai_semiweak.data.manifest.classes import class_number
from monai_semiweak.data.manifest.entry import MaskSettings
from monai_semiweak.data.manifest.masks import annotated_part
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine import metrics
from monai_semiweak.engine.evaluation.pairing import Pair, Pairing, pair_up
from monai_semiweak.engine.evaluation.values import is_cine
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
    """`confusions` follow `pairing.pairs`. `sparse` names the cases whose truth has unannotated voxels.

    `by_index` names those whose truth and prediction lie apart by their headers, and were paired voxel by voxel.
    """

    pairing: Pairing
    scores: list[Score]
    confusions: list[np.ndarray]
    sparse: list[str]
    by_index: list[str]

    @property
    def mean_dice(self) -> float:
        return float(metrics.defined_mean([metrics.mean_dice(counts, [1]) for counts in self._by_region()]))

    @property
    def pooled_miou(self) -> float:
        return float(metrics.defined_mean([metrics.pooled_miou(counts, [1]) for counts in self._by_region()]))

    def _by_region(self) -> list[list[np.ndarray]]:
        return [[_merged(counts, labels) for counts in self.confusions] for labels in self.pairing.scored.values()]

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
    alignment: Literal["index", "position"] | None = None,
    tolerance: float = 1.0,
) -> Evaluation:
    """Score a file or folder of predictions. The options are the command's.

    `tolerance` is the surface Dice's, in millimetres.
    """
    settings = MaskSettings(unannotated=list(ignore) or None, slices=slices, alignment=alignment)
    pairing = pair_up(Path(predictions), Path(truth), classes, settings)
    pairing = replace(pairing, pairs=[frame for pair in pairing.pairs for frame in _annotated_frames(pair)])
    result = Evaluation(pairing, [], [], [], [])
    for pair in tqdm(pairing.pairs, "Scoring", leave=False, unit="case", delay=2, disable=None):
        predicted, true, grid = _read(pair, pairing, notes := list[Note]())
        result.by_index.extend([pair.case] * bool(notes))
        counts = metrics.confusion(predicted, true, len(pairing.classes))
        dense = counts.sum() == true.size
        result.confusions.append(counts)
        if not dense:
            result.sparse.append(pair.case)
        distances = dict(_surface_distances(predicted, true, pairing, grid.spacing)) if dense else {}
        ml = abs(np.linalg.det(grid.affine[:3, :3])) / 1000 if dense and min(grid.shape) > 1 else np.nan
        for name, labels in pairing.scored.items():
            found, own = distances.get(name), _merged(counts, labels)
            surface = (found.hausdorff(), found.dice(tolerance)) if found else (np.nan, np.nan)
            voxels = int(own[1].sum()), int(own[:, 1].sum()), int(own[1, 1])
            overlap, volumes = (metrics.dice(own)[1], metrics.iou(own)[1]), (voxels[0] * ml, voxels[1] * ml)
            result.scores.append(Score(pair.case, name, *overlap, *surface, *volumes, *voxels))
    return result


def _merged(counts: np.ndarray, labels: Sequence[int]) -> np.ndarray:
    """The (2, 2) counts of a set of classes against all others."""
    chosen = list(labels)
    both, true, predicted = counts[np.ix_(chosen, chosen)].sum(), counts[chosen].sum(), counts[:, chosen].sum()
    return np.array([[counts.sum() - true - predicted + both, predicted - both], [true - both, both]])


def _annotated_frames(pair: Pair) -> list[Pair]:
    """Of a truth with frames, those that show a structure are each a case."""
    if pair.frame is not None or pair.dataset_case or not is_cine(pair.truth):
        return [pair]
    truth = read_file(pair.truth)
    frames = [n for n, voxels in enumerate(truth.voxels) if voxels.any() and truth.fourth_axis == "frames"]
    return [replace(pair, case=f"{pair.case} frame {n}", frame=n) for n in frames] or [pair]


def _read(pair: Pair, pairing: Pairing, notes: list[Note]) -> tuple[np.ndarray, np.ndarray, Scan]:
    """The class numbers of prediction and truth, and the grid that both are on."""
    classes, settings = pairing.classes, pair.settings
    true, grid = _dataset_truth(pair, classes) if pair.dataset_case else _file_truth(pair, pairing)
    if (true == len(classes)).all():
        raise InputError(f"{pair.truth} has no annotated voxel to score. Leave it out of the truth.")
    read = partial(read_labels, pair.prediction, grid, classes, priority=pairing.priority, frame=pair.frame)
    predicted = aligned(lambda by_index: read(by_index=by_index), settings, notes)
    if uncovered := np.count_nonzero((predicted == len(classes)) & (true < len(classes))):
        raise InputError(
            f"{pair.prediction} does not reach {uncovered:,} annotated voxels of {pair.truth}. "
            "Check that they belong together, and predict the whole image."
        )
    if classes.background:
        for name in settings.not_annotated or ():  # nobody looked for it, so finding it is no mistake
            label = class_number(name, classes)
            predicted[predicted == label] = true[true == label] = 0
    return predicted, true, grid


def _file_truth(pair: Pair, pairing: Pairing) -> tuple[np.ndarray, Scan]:
    classes, settings, grid = pairing.classes, pair.settings, _grid(pair)
    rename, slices = dict(settings.segments or {}), settings.slices
    if is_rtstruct(pair.truth):  # it holds many more structures than are scored
        rename = {name: None for name in segment_names(pair.truth) if match_name(name, classes) is None} | rename
    known = classes, settings.unannotated or (), pairing.priority
    true = read_labels(pair.truth, grid, *known, frame=pair.frame, rename=rename)
    try:
        return annotated_part(true, slices, classes, grid.spacing), grid
    except InputError as error:
        cause, _, remedy = str(error).partition("\n")
        if slices is None:
            remedy = "Add --slices painted if only those slices were annotated, or --slices all if the truth is dense."
        raise InputError(f"{pair.truth}: {cause}. {remedy}") from error


def _dataset_truth(pair: Pair, classes: Classes) -> tuple[np.ndarray, Scan]:
    assert pair.dataset_case
    try:
        scan, annotation = pair.dataset_case.load()
    except InputError as error:
        raise InputError(f"{pair.case}: {error}") from error
    if annotation.num_classes != len(classes):
        raise InputError(f"{pair.case} can only be read with its dataset's classes. Leave out --class and --ignore.")
    # Where a mask is empty, only the classes that nobody looked for remain beside the background.
    empty = np.isin(range(len(classes)), [0, *(class_number(n, classes) for n in pair.settings.not_annotated or ())])
    rows = np.where((annotation.table == empty).all(1) & ~annotation.table.all(1), 0, len(classes))
    rows[: len(classes)] = range(len(classes))
    return rows.astype(annotation.index.dtype)[annotation.index], scan


def _grid(pair: Pair) -> Scan:
    """The truth's. A segmentation may be cropped to its segments, so it grows to hold the prediction's mistakes too."""
    if is_rtstruct(pair.truth):
        return read_label_map(pair.prediction)
    truth = read_label_map(pair.truth, frame=pair.frame)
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
    predicted: np.ndarray, true: np.ndarray, pairing: Pairing, spacing: np.ndarray
) -> Iterator[tuple[str, metrics.SurfaceDistances]]:
    """For all that is scored and that either map holds. One pass finds the boxes, however many classes there are."""
    if true.flags.f_contiguous:  # as files store it, while scipy is several times quicker in the other order
        predicted, true, spacing = predicted.T, true.T, spacing[::-1]
    classes = pairing.classes
    numbered = (labels if classes.background else labels + 1 for labels in (predicted, true))
    boxes = dict(
        zip(classes.foreground, zip(*(ndimage.find_objects(one, len(classes.foreground)) for one in numbered)))
    )
    for name, labels in pairing.scored.items():
        if found := [box for label in labels for box in boxes.get(label, ()) if box]:
            # With a margin, so that a structure on one slice is not taken for a 2D image.
            key = tuple(
                slice(max(min(s.start for s in span) - 1, 0), max(s.stop for s in span) + 1) for span in zip(*found)
            )
            ours, theirs = (reduce(np.logical_or, (one[key] == n for n in labels)) for one in (predicted, true))
            yield name, metrics.SurfaceDistances.between(ours, theirs, spacing.tolist())
