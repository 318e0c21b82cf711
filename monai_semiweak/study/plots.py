"""Scores against the budget, or against an expert's time."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from monai_semiweak.atomic import atomic
from monai_semiweak.study.scores import Spread

Curve = Sequence[tuple[float, Spread]]
MARKERS = "os^Dv<>"


def plot(
    path: Path, panels: Mapping[str, Mapping[str, Curve]], x_label: str, y_label: str, ticks: Sequence[str] = ()
) -> None:
    """A panel for each dataset, with bars of one deviation. x counts the `ticks`, or is logarithmic without them."""
    with rc_context({"text.parse_math": False, "text.usetex": False}), atomic(path) as partial:
        figure = Figure(figsize=(2.5 + 4.5 * len(panels), 4), layout="constrained")
        for axes, (title, curves) in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels.items()):
            lines = []
            for number, curve in enumerate(curves.values()):
                points = sorted((x, spread.mean, spread.deviation) for x, spread in curve if spread.values)
                x, mean, deviation = np.reshape(points, (-1, 3)).T
                # Side by side, so that one method's bars do not hide another's.
                x = x + 0.12 * ((number + 0.5) / len(curves) - 0.5) * bool(ticks)
                marker = MARKERS[number % len(MARKERS)]
                lines.append(axes.errorbar(x, mean, np.nan_to_num(deviation), marker=marker, capsize=3, elinewidth=0.8))
            if ticks:
                axes.set_xticks(range(len(ticks)), ticks)
            elif any(spread.values for curve in curves.values() for _, spread in curve):
                axes.set_xscale("log", subs=(2, 5))
                axes.xaxis.set_major_formatter("{x:g}")
                axes.xaxis.set_minor_formatter("{x:g}")
            axes.set(title=title, xlabel=x_label, ylabel=y_label)
            axes.grid(alpha=0.3)
        figure.legend(lines, list(curves), loc="outside right upper", frameon=False, fontsize="small")
        figure.savefig(partial, dpi=100)
