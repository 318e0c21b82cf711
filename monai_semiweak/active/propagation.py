"""Carrying annotated slices through their volume, after section 5.3.7 of the thesis.

There, a voxel takes the class of the most similar voxel of the annotated slice. Here it asks the voxels near it on the
slice before, which follows a structure as it drifts, and costs the same for each voxel however large the slice.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from monai_semiweak.active.features import SliceFeatures
from monai_semiweak.active.stack import Stack, annotated_slices
from monai_semiweak.annotations import Annotation
from monai_semiweak.data.scan import Scan, slice_axis
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.errors import InputError

RADIUS = 3
SPREAD = 2.5
FAINTEST = 50  # a floor of exp(-50) keeps weights clear of denormal numbers, which are slow
SETTLED = 0.995  # a voxel this sure of the first class needs no more work


def propagate(scan: Scan, annotation: Annotation, model: Model | None = None) -> np.ndarray:
    """Model-labelled class numbers on the scan's grid. What was drawn stays as it is.

    The model only lends its features, so it may have been trained for other classes.
    """
    drawn, usual = annotation.drawn, slice_axis(scan.shape, scan.spacing)
    counts = [np.count_nonzero(annotated_slices(drawn, axis)) for axis in range(3)]
    if not any(counts):
        raise InputError(f"{scan.source or 'the scan'} has no annotated slice to propagate; outline one first")
    stack = Stack.of(scan, model, usual if counts[usual] else int(np.argmax(counts)))
    marks = torch.from_numpy(np.ascontiguousarray(stack.grid.annotation(annotation).index))
    probabilities = torch.zeros(annotation.num_classes, *stack.grid.shape, dtype=torch.uint8)
    sources = stack.nearest[annotated_slices(drawn, stack.axis)].unique().tolist()
    _sweep(SliceFeatures(stack, model), stack.slices(marks[None]), sources, stack.slices(probabilities))
    labels = stack.grid.labels(probabilities)
    np.copyto(labels, annotation.index, where=drawn, casting="unsafe")
    return labels


def _sweep(features: SliceFeatures, marks: Tensor, sources: list[int], probabilities: Tensor) -> None:
    """Up from the first annotated slice and down from the last. Between two, the nearer has the greater say."""
    count, classes = probabilities.shape[:2]
    upward_share = np.ones(count)
    upward_share[: sources[0]] = 0
    for below, above in zip(sources, sources[1:]):
        upward_share[below:above] = np.linspace(1, 0, above - below, endpoint=False)
    for path, shares in (range(sources[0], count), upward_share), (range(sources[-1], -1, -1), 1 - upward_share):
        here = features[path[0]]
        for index in path:
            drawn = (marks[index] == torch.arange(classes)[:, None, None]).float()
            if index == path[0]:  # carried onto itself, which fills any gaps in the drawing from around them
                belief = drawn.clone()
            box = _around(belief[0] < SETTLED)
            if box or drawn.any():
                before, here = here, features[index]
            if box:
                belief[box] = _carry(belief[box], before[box], here[box])
            belief = torch.where(drawn.any(0), drawn, belief)
            probabilities[index] += (belief * (255 * shares[index])).byte()


def _around(mask: Tensor) -> tuple[slice, ...] | None:
    """All that the true voxels can reach in one step. Working only there makes a small structure quick."""
    if not mask.any():
        return None
    spans = (mask.any(axis).nonzero() for axis in (1, 0))
    return slice(None), *(slice(max(int(span[0]) - RADIUS, 0), int(span[-1]) + RADIUS + 1) for span in spans)


def _carry(belief: Tensor, before: Tensor, here: Tensor) -> Tensor:
    """Each voxel's mean of the beliefs near it on the slice before, weighted by likeness and nearness."""
    steps = torch.arange(-RADIUS, RADIUS + 1).square() / (2 * SPREAD**2)
    lengths, features, beliefs = map(_shifted, (before.square().sum(0, keepdim=True), before, belief))
    # |here - before|² but for |here|², which all of a voxel's neighbours share. That leaves one pass a feature.
    distances = torch.add(lengths[0], (steps[:, None] + steps)[..., None, None], out=torch.empty(lengths.shape[1:]))
    for theirs, own in zip(features, here):
        distances.addcmul_(theirs, own, value=-2)
    weights = torch.sub(distances.flatten(0, 1).amin(0), distances, out=distances).clamp_(min=-FAINTEST).exp_()
    total = torch.zeros(belief.shape)
    for y, x in np.ndindex(weights.shape[:2]):
        total.addcmul_(beliefs[:, y, x], weights[y, x])
    return total / total.sum(0).clamp(min=1e-12)


def _shifted(maps: Tensor) -> Tensor:
    """(channels, height, width) as seen from each offset in reach: (channels, offsets, offsets, height, width)."""
    return F.pad(maps[None], (RADIUS,) * 4, "replicate")[0].unfold(1, maps.shape[1], 1).unfold(2, maps.shape[2], 1)
