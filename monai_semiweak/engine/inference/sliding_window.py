"""Sliding-window inference over a whole volume, for 2D and 3D networks, in bounded memory."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from monai.inferers import Inferer, sliding_window_inference
from torch import Tensor

from monai_semiweak.engine.hardware import autocast
from monai_semiweak.engine.inference.components import SURE
from monai_semiweak.engine.inference.test_time_augmentation import fixed_turns, predict_turned
from monai_semiweak.engine.plan import Plan
from monai_semiweak.losses.candidate import class_probabilities

# Float probabilities exist only for one slab of at most this many values, where the window allows it.
SLAB_VALUES = 2**27
BATCH_VOXELS = {"cpu": 2**18, "cuda": 2**22}


class VolumeInferer(Inferer):
    """From (B, channels, D, H, W) on the model's grid to probabilities, (B, C, D, H, W), in 255ths on the CPU.

    A byte a probability is what lets a 512×512×735 scan with 14 classes fit in a laptop's memory.
    """

    def __init__(self, plan: Plan, device: torch.device) -> None:
        self.settings, self.unit, self.device = plan.inference, plan.size_unit, device
        self.num_classes, self.dims = len(plan.classes), plan.spatial_dims
        spacing = [value or 1.0 for value in plan.preprocessing.spacing[-self.dims :]]
        self.turns = fixed_turns(self.settings.turns, plan.sampling.geometry, spacing)

    @torch.no_grad()
    def __call__(self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        result = torch.empty(len(inputs), self.num_classes, *inputs.shape[2:], dtype=torch.uint8)
        for image, probabilities in zip(inputs, result):
            for seen, kept in self._slabs(image.shape[1:]):
                slab = image[:, seen].to(self.device).float()
                if self.dims == 2:
                    predicted = self._slide(slab.transpose(0, 1), network).transpose(0, 1)
                else:
                    predicted = self._slide(slab[None], network)[0]
                predicted = predicted[:, kept.start - seen.start : kept.stop - seen.start]
                probabilities[:, kept] = predicted.mul_(255).round_().byte()
                del predicted  # or it would still be held while the next slab is predicted
            if self.dims == 2 and self.settings.neighbour_weight:
                _blend_slices(probabilities, self.settings.neighbour_weight)
        return result

    def _slabs(self, shape: torch.Size) -> Iterator[tuple[slice, slice]]:
        """The slices that the network sees, and those of them that are kept."""
        thickness = max(SLAB_VALUES // (self.num_classes * shape[1] * shape[2]), 1)
        margin = 0
        if self.dims == 3:
            thickness = max(thickness, self.settings.window[0])
            margin = int(self.settings.window[0] * self.settings.overlap / 2)
        done = 0
        while done < shape[0]:
            stop = min(max(done - margin, 0) + thickness, shape[0])
            start = max(stop - thickness, 0) if self.dims == 3 else done
            kept = slice(done, stop if stop == shape[0] else stop - margin)
            yield slice(start, stop), kept
            done = kept.stop

    def _slide(self, images: Tensor, network: Callable[..., Tensor]) -> Tensor:
        def once(windows: Tensor) -> Tensor:
            with autocast(self.device):
                return class_probabilities(network(windows))

        def predict(windows: Tensor) -> Tensor:
            total = once(windows)
            for axis in self.settings.mirror_axes:
                total += once(windows.flip(axis + 2)).flip(axis + 2)
            for turn in self.turns:
                total += predict_turned(once, windows, turn)
            return total / total.sum(1, keepdim=True) if self.settings.views > 1 else total

        window = [self._fit(*sizes) for sizes in zip(images.shape[2:], self.settings.window, self.unit)]
        batch_size = max(BATCH_VOXELS[self.device.type] // math.prod(window), 1)
        return torch.as_tensor(
            sliding_window_inference(
                images, window, batch_size, predict, self.settings.overlap, mode="gaussian", sigma_scale=0.25
            )
        )

    def _fit(self, size: int, window: int, unit: int) -> int:
        """The smallest window that covers an axis in as few steps as the largest does. Fixed networks keep theirs."""
        if max(self.unit) == 1:
            return window
        overlap = self.settings.overlap
        steps = max(math.ceil((size - window) / (window * (1 - overlap))), 0)
        return min(math.ceil((size + steps) / (1 + steps * (1 - overlap)) / unit) * unit, window)


def _blend_slices(probabilities: Tensor, weight: float) -> None:
    """In place, a slice at a time. A 2D network's mistakes change from slice to slice, and structures hardly do.

    What it is sure of stays as it is, since a finding may lie on a single slice.
    """
    slices = probabilities.unbind(1)
    before = here = slices[0].float()
    for stored, following in zip(slices, (*slices[1:], slices[-1])):
        after = following.float()
        share = (here[1:].amax(0) < SURE) * (2 * weight)
        stored.copy_(torch.lerp(here, (before + after).div_(2), share).round_())
        before, here = here, after
