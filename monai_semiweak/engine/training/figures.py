"""The report's pictures, as PNG bytes."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from monai_semiweak.data.patches.cache import CachedCase
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.engine.training.progress import NOT_CURVES


def class_colour(label: int) -> tuple[float, float, float]:
    return colormaps["tab10"]((label - 1) % 10)[:3]


def curves(history: Sequence[dict[str, Any]]) -> bytes:
    names = dict.fromkeys(name for row in history for name in row if name not in NOT_CURVES)
    alone = [name for name in ("validation_miou", "learning_rate") if name in names]
    panels = [[name for name in names if name not in alone]] + [[name] for name in alone]
    figure = Figure(figsize=(11, 3), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels):
        for name in panel:
            points = [(row["step"], row[name]) for row in history if name in row]
            axes.plot(*zip(*points), marker="o" if len(points) < 12 else None, label=name, linewidth=1)
        for before, row in zip(history, history[1:]):
            if row["stage"] != before["stage"]:
                axes.axvline(before["step"], color="grey", linestyle=":")
        axes.set_xlabel("step")
        axes.legend(frameon=False, fontsize=8, ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    return _png(figure)


def overlays(model: Model, cases: Sequence[CachedCase]) -> bytes:
    """For each case, one slice with its annotation above and its prediction below."""
    classes = model.plan.classes
    colours = np.array([(*class_colour(label), 0.5 * (label in classes.foreground)) for label in range(len(classes))])
    colours = np.vstack([colours, (0.5, 0.5, 0.5, 0)])
    figure = Figure(figsize=(2.2 * len(cases), 4.6), layout="constrained")
    for column, case in zip(figure.subplots(2, len(cases), squeeze=False).T, cases):
        marks, predicted = np.minimum(case.annotation.index, len(classes)), model.labels(case.image)
        structures = np.isin(marks, classes.foreground)
        structures = structures if structures.any() else np.isin(predicted, classes.foreground)
        counts = [structures.sum(others) for others in ((1, 2), (0, 2), (0, 1))]
        # Annotated slices are shown face on, whichever axis they lie along.
        axis = (
            int(np.argmax([count.max() for count in counts])) if case.annotated and model.plan.spatial_dims == 3 else 0
        )
        position = int(counts[axis].argmax()) if structures.any() else case.shape[0] // 2
        image = case.image[0].take(position, axis).astype(np.float32)
        for axes, labels in zip(column, (marks, predicted)):
            origin = "upper" if case.shape[0] == 1 else "lower"
            axes.imshow(image, "gray", origin=origin, vmin=np.percentile(image, 1), vmax=np.percentile(image, 99.5))
            axes.imshow(colours[labels.take(position, axis)], origin=origin, interpolation="nearest")
            axes.set_axis_off()
        column[0].set_title(
            f"{case.name[:24]}\n{'annotation' if case.annotated else 'not annotated'}", fontsize=8, parse_math=False
        )
        column[1].set_title("prediction", fontsize=8)
    return _png(figure)


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()
