"""Gathers the cases of one call of `predict`."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from monai_semiweak.data.formats import frames_of, read_labels, read_scan
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine.inference.review.case import (
    Case,
    count_voxels,
    draw_slices,
    scattered,
    slices_for,
    voxel_size,
)
from monai_semiweak.engine.inference.review.results import PAGE, TABLE, Review
from monai_semiweak.engine.inference.review.training_scans import TrainingScans
from monai_semiweak.engine.inference.review.traits import Traits
from monai_semiweak.engine.inference.review.unlike import differences
from monai_semiweak.engine.plan import Plan
from monai_semiweak.errors import InputError
from monai_semiweak.log import logger


class Reviewer:
    """`count` is the number of scans to come."""

    def __init__(self, plan: Plan, training: TrainingScans | None, count: int) -> None:
        self.plan, self.training, self.count = plan, training, count
        self.cases: list[Case] = []

    def add(
        self, name: str, file: Path, scan: Scan, labels: Sequence[np.ndarray], confidence: Sequence[np.ndarray | None]
    ) -> None:
        """`labels` and `confidence` have an entry for each frame. Each frame of a cine is a case."""
        classes, frames = self.plan.classes, frames_of(scan, len(self.plan.channels))
        name = _legible(name)
        for number, (frame, own, sure) in enumerate(zip(frames, labels, confidence)):
            traits = Traits.of(frame)
            size, unit = voxel_size(traits)
            case = Case(
                name=name if len(frames) == 1 else f"{name} frame {number:0{len(str(len(frames) - 1))}}",
                file=_legible(file.name),
                unit=unit,
                sizes=tuple((count_voxels(own, classes) * size).tolist()),
                scattered=tuple(scattered(own, classes).tolist()),
                confidence=None if sure is None else tuple(sure[classes.foreground].tolist()),
                differences=tuple(differences(traits, self.plan, self.training)),
                slices=draw_slices(frame, own, classes, slices_for(self.count * len(frames))),
            )
            self.cases.append(case)

    def add_corrected(self, name: str, file: Path, paths: Sequence[Path]) -> None:
        """The table must hold the sizes that the person drew."""
        try:
            scan = read_scan(paths, channels=len(self.plan.channels))
            count = len(frames_of(scan, len(self.plan.channels)))
            labels = [read_labels(file, scan, self.plan.classes, frame=n if count > 1 else None) for n in range(count)]
        except InputError as error:
            logger.warning(f"{name} is left out of {TABLE}: {error}")
        else:
            self.add(name, file, scan, labels, [None] * count)

    def finish(self, folder: Path) -> Review | None:
        """Write the table and the page, and count the flags."""
        if not self.cases:
            return None
        notes = [text for text in (self.plan.note, *self.plan.failures) if text]
        if not (self.training and self.training.limit):
            reason = "had too few" if self.training else "does not describe its"
            notes.append(f"This model {reason} training scans, so a scan of other anatomy may go without a flag.")
            logger.info(notes[-1])
        review = Review.update(folder, self.plan.classes, self.cases, notes)
        logger.info(f"Sizes of the structures: {folder / TABLE}\nEvery case, worst first: {folder / PAGE}")
        logger.info(review.summary)
        return review


def _legible(name: str) -> str:
    """A file's name need not be Unicode."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")
