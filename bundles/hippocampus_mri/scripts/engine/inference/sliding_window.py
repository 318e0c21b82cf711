"""Sliding-window inference over a whole volume, for 2D and 3D networks, in bounded memory."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scripts.engine.inference.air import around_body, sample_size
from scripts.engine.inference.test_time_augmentation import predict_turned
from scripts.engine.inference.windows import batch_voxels, blend, spans
from scripts.engine.precision import autocast
from scripts.losses.probabilities import class_probabilities

# A network is sure of a class with this probability, in 255ths.
SURE = 250
# With this, the probability of every other class rounds to 0 in 255ths.
CERTAIN = 254.5 / 255
# Float probabilities exist only for one slab of at most this many values, where the window allows it.
SLAB_VALUES = 2**27


class SlidingWindow:
    """From (B, channels, D, H, W) on the model's grid to probabilities, (B, C, D, H, W), in 255ths on the CPU.

    A byte a probability is what lets a 512×512×735 scan with 14 classes fit in a laptop's memory.

    Args:
        window: the largest part that the network sees at once. With two sizes, it sees a slice at a time.
        size_unit: a smaller scan gets a smaller window, a multiple of this, and air is left out.
            By default the window is fixed.
        mirror_axes, turns: test-time augmentation, by mirroring along each axis and by each linear map.
        neighbour_weight: a 2D network's probabilities take this share from the slice on either side.
    """

    def __init__(
        self,
        num_classes: int,
        window: Sequence[int],
        overlap: float = 0.25,
        size_unit: Sequence[int] | None = None,
        mirror_axes: Sequence[int] = (),
        turns: Sequence[Sequence[Sequence[float]]] = (),
        neighbour_weight: float = 0.0,
    ) -> None:
        if neighbour_weight and len(window) != 2:
            raise ValueError("neighbour_weight is for 2D networks only")
        self.num_classes, self.window, self.dims, self.overlap = num_classes, window, len(window), overlap
        self.size_unit, self.mirror_axes, self.neighbour_weight = size_unit, mirror_axes, neighbour_weight
        self.turns = [np.array(turn) for turn in turns]

    @torch.no_grad()
    def __call__(self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        """Runs where the network's weights are."""
        device = next(network.parameters()).device if isinstance(network, nn.Module) else inputs.device
        result = torch.empty(len(inputs), self.num_classes, *inputs.shape[2:], dtype=torch.uint8)
        for image, probabilities in zip(inputs.as_subclass(Tensor), result):
            done = 0
            for slab in self._slabs(image.shape[1:], device):
                earlier = probabilities[:, slab.start : done].clone()
                self._predict(image[:, slab], network, device, probabilities[:, slab])
                _cross_fade(earlier, probabilities[:, slab.start : done])
                done = slab.stop
            if self.neighbour_weight:
                _blend_slices(probabilities, self.neighbour_weight)
        return result

    def _slabs(self, shape: torch.Size, device: torch.device) -> list[slice]:
        """Those of a 3D network overlap as its windows do. A 2D network's are one batch each."""
        depth, plane, voxels = shape[0], shape[1] * shape[2], SLAB_VALUES // self.num_classes
        if self.dims == 2:
            thickness = max(min(voxels, batch_voxels(device)) // plane, 1)
            return [slice(start, start + thickness) for start in range(0, depth, thickness)]
        window = self._fit(depth, self.window[0], self.size_unit[0]) if self.size_unit else self.window[0]
        thickness = min(max(voxels // plane, window), depth)
        return spans(depth, thickness, math.ceil(window * self.overlap))

    def _predict(self, slab: Tensor, network: Callable[..., Tensor], device: torch.device, levels: Tensor) -> None:
        """Into `levels`."""
        if self.size_unit and (body := around_body(slab, self.size_unit)):
            levels[:] = self._on_air(slab, network, device)
            slab, levels = slab[:, :, *body], levels[:, :, *body]
        if slab.numel():
            levels[:] = self._levels(slab.to(device), network)

    def _levels(self, slab: Tensor, network: Callable[..., Tensor]) -> Tensor:
        """From (channels, D, H, W) to probabilities in 255ths on the CPU."""
        if self.dims == 2:
            predicted = self._slide(slab.float().transpose(0, 1), network).transpose(0, 1)
        else:
            predicted = self._slide(slab.float()[None], network)[0]
        return predicted.mul_(255).round_().byte().cpu()

    def _on_air(self, slab: Tensor, network: Callable[..., Tensor], device: torch.device) -> Tensor:
        """(C, 1, 1, 1): what the network says in the middle of a small image that is all like the slab's corner."""
        size = [1, *sample_size(self.size_unit or ())][-3:]
        levels = self._levels(slab[:, :1, :1, :1].to(device).expand(-1, *size), network)
        return levels[:, *(length // 2 for length in size), None, None, None]

    def _slide(self, images: Tensor, network: Callable[..., Tensor]) -> Tensor:
        window = list(map(self._fit, images.shape[2:], self.window, self.size_unit)) if self.size_unit else self.window
        return blend(images, partial(self._in_all_views, network), window, self.overlap)

    def _in_all_views(self, network: Callable[..., Tensor], windows: Tensor) -> Tensor:
        """A window in which the first view sees nothing at all gets no other."""

        def once(windows: Tensor) -> Tensor:
            with autocast(windows.device):
                return class_probabilities(network(windows))

        probabilities = once(windows)
        if not (self.mirror_axes or self.turns):
            return probabilities
        doubtful = probabilities[:, 0].flatten(1).amin(1) < CERTAIN
        if doubtful.any():
            windows, total = windows[doubtful], probabilities[doubtful]
            for axis in self.mirror_axes:
                total += once(windows.flip(axis + 2)).flip(axis + 2)
            for turn in self.turns:
                total += predict_turned(once, windows, turn)
            probabilities[doubtful] = total.div_(total.sum(1, keepdim=True))
        return probabilities

    def _fit(self, size: int, window: int, unit: int) -> int:
        """The smallest window that covers an axis in as few steps as the largest does."""
        overlap = self.overlap
        steps = max(math.ceil((size - window) / (window * (1 - overlap))), 0)
        return min(math.ceil((size + steps) / (1 + steps * (1 - overlap)) / unit) * unit, window)


def _cross_fade(earlier: Tensor, later: Tensor) -> None:
    """Into `later`, a slice at a time."""
    for number, (old, new) in enumerate(zip(earlier.unbind(1), later.unbind(1))):
        new.copy_(torch.lerp(old.float(), new.float(), (number + 0.5) / later.shape[1]).round_())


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
