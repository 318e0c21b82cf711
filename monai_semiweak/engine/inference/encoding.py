"""Preprocessing that adds a pretrained encoder's features to a scan, as further channels.

They are computed once for a scan. Augmentation, self-training and test-time augmentation then cost the encoder nothing.
"""

import hashlib
import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional as F

from monai_semiweak.data.patches.preprocessing import NAMED_SCALES, Grid, Normalisation, Preprocessing
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine.precision import autocast
from monai_semiweak.errors import InputError
from monai_semiweak.networks.encoder import Encoder

SLICES_AT_ONCE = 8
MAX_FEATURE_VALUES = 2**32


@dataclass(frozen=True, repr=False)
class WithFeatures:
    preprocessing: Preprocessing
    encoder: Encoder

    def __repr__(self) -> str:
        """Part of the key under which cases are cached."""
        return f"{self.preprocessing} with {hashlib.sha256(self.encoder.axes.cpu().numpy().tobytes()).hexdigest()}"

    @torch.no_grad()
    def __call__(self, scan: Scan) -> tuple[Tensor, Grid]:
        image, grid = self.preprocessing(scan)
        components, device = self.encoder.axes.shape[1], self.encoder.axes.device
        if math.prod(grid.shape) * components > MAX_FEATURE_VALUES:
            raise InputError(
                f"{scan.source or 'the scan'} is too large for a model with a pretrained encoder. "
                "Check its spacing, crop it, or train with --encoder none"
            )
        whole = image.new_empty(len(image) + components, *grid.shape)
        whole[: len(image)] = image
        places = whole[len(image) :].transpose(0, 1).split(SLICES_AT_ONCE)
        for slices, place in zip(self.slices(scan, grid).split(SLICES_AT_ONCE), places):
            with autocast(device):
                maps = self.encoder(slices.to(device).float())
            place.copy_(F.interpolate(maps.float(), grid.shape[1:], mode="bilinear"))
        return whole, grid

    def slices(self, scan: Scan, grid: Grid) -> Tensor:
        """The grid's slices at the encoder's size, made from the scan, which may have more detail than the grid."""
        standard = tuple(
            Normalisation() if one.kind in NAMED_SCALES else one for one in self.preprocessing.normalisation
        )
        height, width = self.encoder.input_size(grid.shape[1:])
        image, _ = replace(self.preprocessing, normalisation=standard, size=(grid.shape[0], height, width))(scan)
        return image.transpose(0, 1)


def with_features(preprocessing: Preprocessing, encoder: Encoder | None) -> Preprocessing | WithFeatures:
    return WithFeatures(preprocessing, encoder) if encoder else preprocessing
