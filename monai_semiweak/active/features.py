"""What each voxel looks like, one slice at a time, so that a volume's features are never all in memory."""

from __future__ import annotations

import math

import torch
from monai.inferers import sliding_window_inference
from torch import Tensor
from torch.nn import functional as F

from monai_semiweak.active.stack import Stack
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.engine.precision import autocast

SLAB_VALUES = 2**26
MARGIN = 8  # slices that the network sees beyond a slab's ends
# Squared distances, in z-scores and between unit vectors, at which two voxels are e times less alike.
INTENSITY_SCALE, LEARNED_SCALE = 0.2, 0.03


class SliceFeatures:
    """`features[n]` is (features, height, width): each voxel's 3×3 patch and, with a model, its last feature map.

    They are scaled so that the squared distance between two voxels is minus the logarithm of their affinity.
    """

    def __init__(self, stack: Stack, model: Model | None) -> None:
        self.stack, self.model = stack, model
        self._start, self._slab = 0, torch.empty(0)

    def __getitem__(self, index: int) -> Tensor:
        image = self.stack.slices(self.stack.image)[index].float()
        patches = F.unfold(F.pad(image[None], (1, 1, 1, 1), "replicate"), 3).view(-1, *image.shape[1:])
        patches = patches / math.sqrt(len(patches) * INTENSITY_SCALE)
        if not self.model:
            return patches
        if not 0 <= index - self._start < len(self._slab):
            self._load_slab(self.model, index)
        learned = self._slab[index - self._start]
        return torch.cat([patches, learned * (LEARNED_SCALE * learned.square().sum(0)).clamp(min=1e-24).rsqrt()])

    def _load_slab(self, model: Model, index: int) -> None:
        slices = self.stack.slices(self.stack.image)
        channels = model.segmenter.feature_channels[-1]
        thickness = max(SLAB_VALUES // (channels * slices[0, 0].numel()), MARGIN)
        self._start = index // thickness * thickness
        before = min(MARGIN, self._start)
        seen = slices[self._start - before : self._start + thickness + MARGIN].movedim(0, self.stack.grid_axis + 1)
        self._slab = self.stack.slices(_last_feature_map(model, seen.float()))[before : before + thickness]


@torch.no_grad()
def _last_feature_map(model: Model, image: Tensor) -> Tensor:
    def features(windows: Tensor) -> Tensor:
        with autocast(model.device):
            return model.segmenter.features(windows)[-1].float()

    flat, unit, window = model.plan.spatial_dims == 2, model.plan.size_unit, model.plan.inference.window
    batch = image.transpose(0, 1) if flat else image[None]
    if max(unit) > 1:  # other networks take only their own size
        window = tuple(
            min(math.ceil(size / step) * step, most) for size, step, most in zip(batch.shape[2:], unit, window)
        )
    maps = torch.as_tensor(sliding_window_inference(batch, window, 1, features, sw_device=model.device, device="cpu"))
    return maps.transpose(0, 1) if flat else maps[0]
