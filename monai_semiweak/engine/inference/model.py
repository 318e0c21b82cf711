from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from monai_semiweak.data.patches.preprocessing import Grid
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine.hardware import choose_device
from monai_semiweak.engine.inference.components import stray_pieces
from monai_semiweak.engine.inference.encoding import with_features
from monai_semiweak.engine.inference.frozen_network import freeze
from monai_semiweak.engine.inference.review.training_scans import TrainingScans
from monai_semiweak.engine.inference.sliding_window import SlidingWindow
from monai_semiweak.engine.plan import Plan
from monai_semiweak.networks import Encoder, Segmenter


class Prediction(NamedTuple):
    """`labels` are class numbers on the scan's own grid. `grid` leads there from that of the others, the model's."""

    labels: np.ndarray
    probabilities: Tensor
    image: Tensor
    grid: Grid

    def scan_probabilities(self) -> np.ndarray:
        """(C, i, j, k) on the scan's own grid, from 0 to 1."""
        return self.grid.probabilities(self.probabilities) / np.float32(255)


class Model:
    """A trained network with its plan: all that it takes to segment a scan. It keeps its own copy of the weights."""

    def __init__(
        self,
        plan: Plan,
        network: nn.Module,
        device: torch.device | str | None = None,
        training_scans: TrainingScans | None = None,
        encoder: Encoder | None = None,
    ) -> None:
        self.plan, self.device, self.training_scans = plan, choose_device(device), training_scans
        self.network = freeze(network, self.device)
        self.encoder = encoder.to(self.device) if encoder else None
        self.inferer = SlidingWindow(**plan.inferer_arguments)

    @cached_property
    def segmenter(self) -> Segmenter:
        """The network, with its feature maps within reach."""
        return self.plan.as_segmenter(self.network)

    def preprocess(self, scan: Scan) -> tuple[Tensor, Grid]:
        """The image that the network takes, with the encoder's features if it has one, and the way there and back."""
        return with_features(self.plan.preprocessing, self.encoder)(scan)

    def probabilities(self, image: Tensor | np.ndarray) -> Tensor:
        """(C, D, H, W) in 255ths, from a preprocessed image."""
        image = torch.tensor(image) if isinstance(image, np.ndarray) else image
        return self.inferer(image[None], self.network)[0]

    def labels(self, image: Tensor | np.ndarray) -> np.ndarray:
        """Class numbers on the model's grid, from a preprocessed image."""
        shape = tuple(image.shape[1:])
        return self._likeliest(self.probabilities(image), Grid((0, 1, 2), (), shape, shape))

    def predict(self, scan: Scan) -> Prediction:
        """Every door predicts a scan through this, so that a bundle's config can replace its steps."""
        image, grid = self.preprocess(scan)
        probabilities = self.probabilities(image)
        return Prediction(self._likeliest(probabilities, grid), probabilities, image, grid)

    def segment(self, scan: Scan) -> np.ndarray:
        """Class numbers on the scan's own grid."""
        return self.predict(scan).labels

    def _likeliest(self, probabilities: Tensor, grid: Grid) -> np.ndarray:
        labels = grid.labels(probabilities)
        if self.plan.inference.one_piece:
            labels[stray_pieces(labels, self.plan.inference.one_piece)] = 0
        return labels
