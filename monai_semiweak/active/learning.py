"""Propagating with a model that is trained on the spot: many cases' slices show more of a structure than one's."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from tqdm import tqdm

from monai_semiweak import bundle
from monai_semiweak.active.stack import annotated_slices
from monai_semiweak.annotations import Annotation
from monai_semiweak.data.dataset import Case, Dataset
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.engine.metrics import confusion, mean_dice
from monai_semiweak.errors import InputError
from monai_semiweak.log import counted, logger

# Fewer cases that show a structure teach too little.
LEAST_CASES = 6
# A prediction that fits a case's own slices worse than this Dice is no use for its others.
LEAST_FIT = 0.6


def learn(dataset: Dataset, **options: Any) -> Model | None:
    """A model of the cases with annotated slices, if there are enough. `options` are those of `train`."""
    cases = _outlined((*dataset.cases, *dataset.validation))
    if len(cases) < LEAST_CASES or not dataset.classes.background:
        return None
    logger.info(f"Learning from the slices of {counted(len(cases), 'case')}. --minutes 0 skips this.")
    level = logger.level
    with tempfile.TemporaryDirectory(prefix="semiweak-") as folder, tqdm(total=100, leave=False, disable=None) as bar:
        logger.setLevel(logging.ERROR)  # It would describe a run that the user never gets.
        try:
            own, run = replace(dataset, cases=cases, validation=()), Path(folder, "run")
            bundle.train(own, run, encoder="none", on_step=lambda done: bar.update(int(100 * done) - bar.n), **options)
        except InputError as error:
            logger.error(f"Slices are carried without a model, as none could be trained: {error}")
            return None
        finally:
            logger.setLevel(level)
        return bundle.load_model(run, options.get("device"))


def with_prediction(carried: np.ndarray, predicted: np.ndarray, annotation: Annotation) -> np.ndarray:
    """What was `carried` next to the annotated slices, and further off the predicted pieces that join them."""
    drawn, count = annotation.drawn, annotation.num_classes
    if not mean_dice([confusion(predicted[drawn], annotation.index[drawn], count)], range(1, count)) >= LEAST_FIT:
        return carried
    near = drawn.copy()
    for axis in range(3):
        np.moveaxis(near, axis, 0)[ndimage.binary_dilation(annotated_slices(drawn, axis))] = True
    labels = np.where(near, carried, predicted)
    pieces, _ = ndimage.label(labels)
    return labels * np.isin(pieces, np.unique(pieces[drawn]))


def _outlined(cases: Sequence[Case]) -> tuple[Case, ...]:
    found = []
    for case in cases:
        with suppress(InputError):  # Propagating it will say what is wrong.
            annotation = case.load()[1]
            drawn = annotation.drawn
            if any(annotated_slices(drawn, axis).any() for axis in range(3)) and annotation.index[drawn].any():
                found.append(case)
    return tuple(found)
