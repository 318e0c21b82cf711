"""One HTML page for a run: its plan, scores, curves and overlays."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Template

from monai_semiweak.annotations import Kind
from monai_semiweak.atomic import write_text
from monai_semiweak.data.dataset import Case
from monai_semiweak.data.drawing import legend
from monai_semiweak.engine.evaluation.accuracy import Accuracy
from monai_semiweak.engine.evaluation.held_out import Comparison
from monai_semiweak.engine.evaluation.validation import Estimate
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.engine.planning.summary import describe
from monai_semiweak.engine.training import figures
from monai_semiweak.engine.training.job import Job

MAX_CASES, MAX_VOXELS = 5, 2e7


def write_report(
    path: Path,
    model: Model,
    job: Job,
    *,
    history: Sequence[dict[str, Any]],
    scores: Mapping[str, Estimate],
    accuracy: Accuracy | None,
    worst: Sequence[Comparison],
) -> None:
    cases, found = job.dataset.cases, job.fingerprints
    unlabelled = {name for name, case in found.items() if case.kinds <= {Kind.UNLABELLED}}
    groups = {
        "Validation cases": job.dataset.validation,
        "Annotated cases, which were trained on": [case for case in cases if case.name not in unlabelled],
        "Cases without annotation": [case for case in cases if case.name in unlabelled],
    }
    count = int(np.clip(MAX_VOXELS // np.median([np.prod(case.shape) for case in found.values()]), 1, MAX_CASES))
    slices = {"The worst held-out slices": worst} | {
        title: [_compare(model, case) for case in group[:: max(len(group) // count, 1)][:count]]
        for title, group in groups.items()
    }
    page = Template(Path(__file__).with_suffix(".html").read_text("utf-8"), autoescape=True).render(
        plan=model.plan,
        summary=describe(model.plan, model.device, job.in_pixels),
        data=job.summary,
        scores=scores,
        accuracy=accuracy,
        last=history[-1],
        legend=legend(model.plan.classes),
        curves=base64.b64encode(figures.curves(history)).decode(),
        slices=slices,
        unlabelled=unlabelled,
    )
    write_text(path, page)


def _compare(model: Model, case: Case) -> Comparison:
    """The slice with most of the structures that were annotated, or else predicted."""
    (scan, annotation), classes = case.load(), model.plan.classes
    predicted, first = model.segment(scan), int(classes.background)
    marked = (annotation.index >= first) & (annotation.index < len(classes))
    return Comparison.draw(
        case.name, scan, annotation, predicted, classes, marked if marked.any() else predicted >= first
    )
