"""Metrics, OCT flattening and the command's start-up. These run on the CPU whatever the device."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from monai.metrics import compute_dice, compute_hausdorff_distance, compute_surface_dice
from monai.networks import one_hot

from benchmarks.speed_row import Row, Setting
from benchmarks.speed_scans import CLASSES, organs
from monai_semiweak.data.phantoms.oct import Retina, draw_retina
from monai_semiweak.engine import metrics
from monai_semiweak.transforms import FlattenRetina

SEMIWEAK = Path(sys.executable).with_name("semiweak")


class Metrics(Row):
    title = "Dice, HD95 and surface Dice of two organs in 256×256×128"
    spacing, within = (0.8, 0.8, 1.5), 2.0

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.truth = organs((256, 256, 128), self.spacing, 0)[1]
        self.prediction = np.roll(self.truth, (3, -2, 1), (0, 1, 2))

    def ours(self) -> list[np.ndarray]:
        dice = metrics.dice(metrics.confusion(self.prediction, self.truth, len(CLASSES)))[1:]
        pairs = ((self.prediction == label, self.truth == label) for label in CLASSES.foreground)
        found = [metrics.SurfaceDistances.between(*pair, self.spacing) for pair in pairs]
        return [dice, [one.hausdorff() for one in found], [one.dice(self.within) for one in found]]

    def baseline(self) -> list[torch.Tensor]:
        pair = [one_hot(torch.from_numpy(one)[None, None], len(CLASSES)) for one in (self.prediction, self.truth)]
        return [
            compute_dice(*pair, include_background=False),
            compute_hausdorff_distance(*pair, percentile=95, spacing=self.spacing),
            compute_surface_dice(*pair, [self.within] * 2, spacing=self.spacing),
        ]

    def results(self, output: list) -> list[np.ndarray]:
        return [np.asarray(scores).ravel() for scores in output]


class Flattening(Row):
    title = "Flattening an OCT volume of 512×496×49"

    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.image = (
            draw_retina(Retina((512, 496, 7)), self.rng)[0].astype(np.float32).reshape(1, 512, 496, 7).repeat(7, 3)
        )

    def ours(self) -> tuple[()]:
        FlattenRetina(depth_axis=1)(self.image)
        return ()


class Help(Row):
    title = "`semiweak --help`"

    def ours(self) -> tuple[()]:
        subprocess.run([SEMIWEAK, "--help"], check=True, capture_output=True)
        return ()
