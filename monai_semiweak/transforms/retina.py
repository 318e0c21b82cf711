"""Finding the retina's lower edge in OCT B-scans (thesis, section 4.3.3)."""

import itertools

import numpy as np
import torch
from scipy import linalg, ndimage
from torch.nn import functional as F

# Every B-scan is searched on this grid, so the lengths below suit any scanner that images about 2 mm of depth.
COLUMNS, DEPTH = 128, 256
STEEPEST = 5  # rows a column
STEP_COST = 0.008  # for each row squared, against an edge strength of about 1
STIFFNESS = 300.0
DOME = 0.004  # rows a column squared: a sharper rise than this, on top of the eye's own curve, is a detachment
TOLERANCE = 2.5  # rows
LEAP = 2.5  # rows from one column to the next that is seen, beyond the eye's curve


def lower_edge(bscans: np.ndarray) -> np.ndarray:
    """The depth in voxels of the retina's lower edge, (B-scans, columns), for (B-scans, columns, depth).

    The edge is a smooth curve that passes under detachments and across shadows. It is NaN in a blank B-scan.
    """
    columns, depth = bscans.shape[1:]
    positions = (np.arange(columns) + 0.5) * COLUMNS / columns - 0.5
    tissue, imaged = map(np.stack, zip(*map(_tissue, bscans)))
    strength = _edge_strength(diffuse(tissue), imaged)
    paths = _best_paths(strength)
    evidence = np.take_along_axis(strength, paths[..., None], -1)[..., 0]
    edges = [np.interp(positions, np.arange(COLUMNS), _fit(path, seen)) for path, seen in zip(paths, evidence)]
    return (np.stack(edges) + 0.5) * depth / DEPTH - 0.5


def diffuse(images: np.ndarray, steps: int = 8, contrast: float = 0.15) -> np.ndarray:
    """Perona and Malik's anisotropic diffusion over the last two axes: it evens out steps well below `contrast`."""
    images = images.copy()
    for _ in range(steps):
        for view in (images, images.swapaxes(-1, -2)):
            difference = np.diff(view)
            flow = 0.25 * difference / (1 + (difference / contrast) ** 2)
            view[..., :-1] += flow
            view[..., 1:] -= flow
    return images


def _tissue(bscan: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """On the search grid: brightness above the noise floor, about 1 in the brightest layers, and what was imaged."""
    bscan = bscan.astype(np.float32, order="C") - np.float32(bscan.min())
    small = F.interpolate(torch.from_numpy(bscan)[None, None], (COLUMNS, DEPTH), mode="bilinear", antialias=True)
    values = small[0, 0].numpy()
    filled = np.flatnonzero(values.max(0) > 0.01 * values.max())
    if not len(filled):
        return values, values > 0
    # Rows of black pad the scan. They count as the noise beside them does, or the floor would be too low.
    first, last = filled[[0, -1]]
    margins = np.ones(values.shape, bool)
    margins[:, first : last + 1] = _wedges(values[:, first : last + 1] >= 0.9 * bscan.max())
    rim = values[:, [min(first + 2, last), max(last - 2, first)]]
    floor, bright = np.quantile(np.where(margins, np.median(rim, 0).min(), values), (0.4, 0.99)).tolist()
    return (values - floor).clip(0) * ~margins / (bright - floor or 1), ~ndimage.maximum_filter1d(margins, 9)


def _wedges(saturated: np.ndarray) -> np.ndarray:
    """What a scanner's registration leaves white above and below the image, with its blurred rim."""
    reach = ndimage.maximum_filter(saturated, (5, 7))
    return np.logical_and.accumulate(reach, 1) | np.logical_and.accumulate(reach[:, ::-1], 1)[:, ::-1]


def _edge_strength(tissue: np.ndarray, imaged: np.ndarray) -> np.ndarray:
    """How sharply brightness falls with depth, counted only where most of the column's tissue lies above.

    That tells the pigment epithelium from the nerve fibre layer, which can be the brighter of the two.
    """
    fall = -ndimage.gaussian_filter1d(tissue, 2, order=1).clip(max=0)
    above = np.cumsum(tissue**2, -1)
    strength = imaged * fall * ndimage.gaussian_filter1d(tissue, 2) * (above / above[..., -1:].clip(1e-6)) ** 2
    return strength / np.median(strength.max(-1), -1).clip(1e-6)[:, None, None]


def _best_paths(strength: np.ndarray) -> np.ndarray:
    """For each B-scan, the row in each column that gathers most strength for the least climbing (Viterbi)."""
    steps = np.arange(-STEEPEST, STEEPEST + 1)
    total, came_from = strength[:, 0], []
    for column in range(1, COLUMNS):
        padded = np.pad(total, ((0, 0), (STEEPEST, STEEPEST)), constant_values=-np.inf)
        options = np.stack([padded[:, STEEPEST + step :][:, :DEPTH] - STEP_COST * step**2 for step in steps.tolist()])
        came_from.append(steps[options.argmax(0)])
        total = options.max(0) + strength[:, column]
    rows = [total.argmax(-1)]
    for step in reversed(came_from):
        rows.append(rows[-1] + step[np.arange(len(step)), rows[-1]])
    return np.stack(rows[::-1], -1)


def _fit(path: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """A smooth curve through the parts of `path` that are clearly seen and not lifted."""
    seen = evidence > 0.35
    if seen.sum() < 8:
        return np.full(COLUMNS, np.nan)
    seen, curvature = _on_one_layer(path, evidence * seen)
    x = np.flatnonzero(seen)
    # An eye may curve either way. Whatever dome all of the path shares is no detachment.
    dome = DOME + max(curvature, 0)
    steady = ndimage.median_filter(path[seen], 7, mode="nearest")
    weights = np.zeros(COLUMNS)
    weights[seen] = _roll_beneath(x, steady, dome) - steady < TOLERANCE
    curve = _smooth(path, weights)
    for _ in range(3):
        curve = _smooth(path, weights / (1 + ((path - curve) / TOLERANCE) ** 2))
    return curve


def _on_one_layer(path: np.ndarray, evidence: np.ndarray) -> tuple[np.ndarray, float]:
    """The columns in which the path has not leapt to another layer, such as the roof of a pocket of fluid.

    The eye's curve is taken to be the parabola that most of the evidence lies on, and little beneath. Its
    curvature is returned too.
    """
    x = np.flatnonzero(evidence)
    anchors = x[np.array(list(itertools.combinations(np.linspace(0, len(x) - 1, min(len(x), 14), dtype=int), 3)))]
    parabolas = np.linalg.solve(anchors[..., None] ** [2.0, 1, 0], path[anchors][..., None].astype(float))[..., 0]
    offsets = path[x] - parabolas @ x ** np.array([[2], [1], [0]])
    support = (1 / (1 + (offsets / TOLERANCE) ** 2) - (offsets > 4 * TOLERANCE)) @ np.sqrt(evidence[x])
    best = (support / (1 + (parabolas[:, 0].clip(0) / (3 * DOME)) ** 2)).argmax()
    offset = offsets[best]
    stretches = np.cumsum(np.abs(np.diff(offset, prepend=offset[0])) > LEAP)
    near = np.bincount(stretches, np.abs(offset) < 2 * TOLERANCE) >= np.maximum(np.bincount(stretches) / 4, 3)
    kept = np.zeros(COLUMNS, bool)
    kept[x] = near[stretches]
    return kept if kept.sum() >= 8 else evidence > 0, parabolas[best, 0]


def _roll_beneath(x: np.ndarray, rows: np.ndarray, dome: float) -> np.ndarray:
    """How high a parabola of this curvature reaches when pushed up against the points: a convex hull, once bent."""
    bent = rows - dome * x**2
    hull = [0]
    while (last := hull[-1]) < len(x) - 1:
        slopes = (bent[last + 1 :] - bent[last]) / (x[last + 1 :] - x[last])
        hull.append(last + 1 + int(slopes.argmax()))
    return np.interp(x, x[hull], bent[hull]) + dome * x**2


def _smooth(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Whittaker's smoother: weighted least squares with a penalty on second differences."""
    bend = np.diff(np.eye(COLUMNS), 2, axis=0)
    return linalg.solve(np.diag(weights) + STIFFNESS * bend.T @ bend, weights * values, assume_a="pos")
