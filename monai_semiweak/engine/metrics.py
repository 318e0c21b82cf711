"""Overlap and surface metrics on label maps of class numbers. A score that is undefined is NaN, never 0 or 1."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

_BLOCK = 2**20  # voxels counted at once, so that a large CT needs no 64-bit copy


def confusion(prediction: np.ndarray, truth: np.ndarray, num_classes: int) -> np.ndarray:
    """(C, C) voxel counts, truth by row and prediction by column. Truth of C or more is unannotated and left out."""
    if prediction.shape != truth.shape:
        raise ValueError(f"the prediction has shape {prediction.shape}, but the truth has {truth.shape}")
    counts = np.zeros(num_classes**2, np.int64)
    blocks = np.nditer([np.asarray(prediction), np.asarray(truth)], ["external_loop", "buffered"], buffersize=_BLOCK)
    for predicted, true in blocks:
        # Label maps are mostly long runs of one pair of values, which are counted whole.
        starts = np.append(0, np.flatnonzero((predicted[1:] != predicted[:-1]) | (true[1:] != true[:-1])) + 1)
        lengths, predicted, true = np.diff(starts, append=len(true)), predicted[starts], true[starts]
        annotated = (true >= 0) & (true < num_classes)
        predicted, true = predicted[annotated].astype(np.intp), true[annotated].astype(np.intp)
        if predicted.size and not 0 <= predicted.min() <= predicted.max() < num_classes:
            raise ValueError(f"the prediction holds values outside the classes 0 to {num_classes - 1}")
        np.add.at(counts, true * num_classes + predicted, lengths[annotated])
    return counts.reshape(num_classes, num_classes)


def dice(confusion: np.ndarray) -> np.ndarray:
    """Each class's Dice, (..., C), from counts of shape (..., C, C). NaN where neither map holds the class."""
    shared, total = _overlap(confusion)
    return _ratio(2 * shared, total)


def iou(confusion: np.ndarray) -> np.ndarray:
    """Each class's intersection over union, as `dice`."""
    shared, total = _overlap(confusion)
    return _ratio(shared, total - shared)


def mean_dice(confusions: Iterable[np.ndarray], foreground: Sequence[int]) -> float:
    """Dice per case and class, averaged over the cases where truth or prediction holds the class, then over classes."""
    return float(defined_mean(defined_mean([dice(counts)[list(foreground)] for counts in confusions])))


def pooled_miou(confusions: Iterable[np.ndarray], foreground: Sequence[int]) -> float:
    """The thesis's mIoU (II.13): each class's IoU over all cases' voxels together, averaged over classes."""
    pooled = list(confusions)
    return float(defined_mean(iou(np.sum(pooled, axis=0))[list(foreground)])) if pooled else np.nan


def defined_mean(scores: Sequence | np.ndarray) -> np.ndarray:
    """The mean along the first axis of the scores that are not NaN, and NaN if there is none."""
    scores = np.atleast_1d(scores)
    return _ratio(np.nansum(scores, axis=0), (~np.isnan(scores)).sum(axis=0))


@dataclass(frozen=True, eq=False)
class SurfaceDistances:
    """From each surface voxel of one mask to the nearest of the other, in millimetres; infinite if that is empty."""

    from_prediction: np.ndarray
    from_truth: np.ndarray

    @classmethod
    def between(cls, prediction: np.ndarray, truth: np.ndarray, spacing: Sequence[float]) -> SurfaceDistances:
        """Of two boolean masks. Axes of size one are dropped, so that a 2D image's surface is its outline."""
        steps = np.array([step for step, size in zip(spacing, truth.shape, strict=True) if size > 1])
        predicted, true = (_surface(mask.squeeze()) * steps for mask in (prediction, truth))
        return cls(_nearest(predicted, true), _nearest(true, predicted))

    def hausdorff(self, percentile: float = 95) -> float:
        """The larger of the two directions' percentiles, as in MONAI. NaN unless both masks hold something."""
        if not (self.from_prediction.size and self.from_truth.size):
            return np.nan
        return float(max(np.percentile(self.from_prediction, percentile), np.percentile(self.from_truth, percentile)))

    def dice(self, tolerance: float) -> float:
        """The share of both surfaces within `tolerance` of the other: 0 if one mask is empty, NaN if both are."""
        distances = np.concatenate([self.from_prediction, self.from_truth])
        # Headers hold spacing in single precision, which must not push a neighbour past a tolerance of one voxel.
        return float(_ratio((distances <= tolerance * (1 + 1e-5)).sum(), np.asarray(distances.size)))


def _overlap(confusion: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return confusion.diagonal(axis1=-2, axis2=-1), confusion.sum(-1) + confusion.sum(-2)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.full(np.shape(whole), np.nan), where=whole > 0)


def _surface(mask: np.ndarray) -> np.ndarray:
    """The positions of the mask's voxels that have a face on the outside."""
    others = [tuple(other for other in range(mask.ndim) if other != axis) for axis in range(mask.ndim)]
    extents = [np.flatnonzero(mask.any(axis=axes)) for axes in others]
    if not extents or not extents[0].size:
        return np.empty((0, mask.ndim))
    box = mask[tuple(slice(extent[0], extent[-1] + 1) for extent in extents)]
    return np.argwhere(box & ~ndimage.binary_erosion(box)) + [extent[0] for extent in extents]


def _nearest(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    if not (len(points) and len(others)):
        return np.full(len(points), np.inf)
    # Unbalanced, uncompacted trees are much quicker on points of a grid.
    return KDTree(others, balanced_tree=False, compact_nodes=False).query(points, workers=-1)[0]
