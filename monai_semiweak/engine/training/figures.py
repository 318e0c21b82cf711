"""The report's curves."""

import io
from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

from monai_semiweak.engine.training.progress import NOT_CURVES


def curves(history: Sequence[dict[str, Any]]) -> bytes:
    """As a PNG."""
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
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()
