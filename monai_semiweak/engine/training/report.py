"""One HTML page for a run: its plan, scores, curves and overlays."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Template
from matplotlib.colors import to_hex

from monai_semiweak.atomic import write_text
from monai_semiweak.data.patches.cache import CachedCase
from monai_semiweak.engine.evaluation.validation import Estimate
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.engine.planning.summary import describe
from monai_semiweak.engine.training import figures

MAX_CASES, MAX_VOXELS = 5, 2e7


def write_report(
    path: Path,
    model: Model,
    *,
    data: str,
    history: Sequence[dict[str, Any]],
    scores: Mapping[str, Estimate],
    cases: Sequence[CachedCase],
    validation: Sequence[CachedCase],
) -> None:
    groups = {
        "Validation cases": validation,
        "Annotated cases, which were trained on": [case for case in cases if case.annotated],
        "Cases without annotation": [case for case in cases if not case.annotated],
    }
    pictures = {"Curves": figures.curves(history)}
    for title, group in groups.items():
        if group:
            count = int(np.clip(MAX_VOXELS // np.prod(group[0].shape), 1, MAX_CASES))
            pictures[title] = figures.overlays(model, group[:: max(len(group) // count, 1)][:count])
    classes = model.plan.classes
    page = Template(Path(__file__).with_suffix(".html").read_text("utf-8"), autoescape=True).render(
        plan=model.plan,
        summary=describe(model.plan, model.device),
        data=data,
        scores=scores,
        last=history[-1],
        legend={classes.names[label]: to_hex(figures.class_colour(label)) for label in classes.foreground},
        pictures={title: base64.b64encode(png).decode() for title, png in pictures.items()},
    )
    write_text(path, page)
