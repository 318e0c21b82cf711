"""An evaluation as text for the terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from monai_semiweak.data.layouts.listing import abridged
from monai_semiweak.engine.evaluation.scores import Evaluation, Score
from monai_semiweak.engine.metrics import defined_mean

# Heading, field of Score, scale.
_COLUMNS = (
    ("Dice %", "dice", 100),
    ("IoU %", "iou", 100),
    ("HD95 mm", "hd95_mm", 1),
    ("Surface Dice %", "surface_dice", 100),
    ("Truth mL", "truth_ml", 1),
    ("Predicted mL", "predicted_ml", 1),
)


def score_table(evaluation: Evaluation) -> str:
    """Each case, each class's means, and all that those means leave out."""
    by_class: dict[str, list[Score]] = {}
    for score in evaluation.scores:
        by_class.setdefault(score.name, []).append(score)
    held = {name: [score for score in scores if not np.isnan(score.dice)] for name, scores in by_class.items()}
    headings = ["Case", "Class", *(heading for heading, _, _ in _COLUMNS)]
    cases = [[score.case, score.name, *_means([score])] for score in evaluation.scores]
    means = [[f"mean of {len(scores)}", name, *_means(scores)] for name, scores in held.items()]
    widths = [max(map(len, column)) for column in zip(headings, *cases, *means)]

    def line(row: list[str]) -> str:
        return "  ".join(f"{cell:{'<' if n < 2 else '>'}{width}}" for n, (cell, width) in enumerate(zip(row, widths)))

    result = f"Mean Dice {_number(100 * evaluation.mean_dice)}, pooled mIoU {_number(100 * evaluation.pooled_miou)}"
    table = [*map(line, [headings, *cases]), "", *map(line, [headings, *means])]
    return "\n".join([*table, "", *_notes(evaluation, held), result])


def _means(scores: Sequence[Score]) -> list[str]:
    return [_number(scale * float(defined_mean([getattr(s, field) for s in scores]))) for _, field, scale in _COLUMNS]


def _number(value: float) -> str:
    return "-" if np.isnan(value) else f"{value:.2f}"


def _notes(evaluation: Evaluation, held: dict[str, list[Score]]) -> Iterator[str]:
    pairing = evaluation.pairing
    if pairing.described_by:
        yield f"Classes are those of {pairing.described_by}."
    if pairing.unpaired:
        yield f"Not scored, for want of truth: {abridged(pairing.unpaired)}."
    if evaluation.by_index:
        yield f"Paired voxel by voxel, though their headers place them apart: {abridged(evaluation.by_index)}."
    if evaluation.sparse:
        yield (
            f"The truth of {len(evaluation.sparse)} case(s) is sparse: Dice and IoU count annotated voxels only, "
            "and surfaces and volumes are left out."
        )
    for name, scores in held.items():
        if not scores:
            yield f"{name} is in no truth and no prediction, and so in no mean."
        for fault, cases in (
            ("missed", [score.case for score in scores if not score.predicted_voxels]),
            ("predicted but absent from the truth", [score.case for score in scores if not score.truth_voxels]),
        ):
            if cases:
                yield f"{name} is {fault} in {abridged(cases)}. Its means count Dice 0 there, and no HD95."
