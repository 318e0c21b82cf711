"""Any segmentation network as a `Segmenter`. Its feature maps are found by watching one pass through it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from monai_semiweak.networks.heads import PrototypeHead
from monai_semiweak.networks.segmenter import Segmenter


class Tap(NamedTuple):
    """A convolution whose input is a feature map. It `is_head` if it is pointwise and gives the logits."""

    name: str
    channels: int
    is_head: bool


def find_taps(network: nn.Module, input_shape: Sequence[int]) -> tuple[list[Tap], int]:
    """The last convolution at each of the decoder's sizes, coarsest first, and the number of classes."""
    probe, calls = deepcopy(network).train(), []
    for name, layer in probe.named_modules():
        if isinstance(layer, nn.modules.conv._ConvNd):
            layer.register_forward_hook(lambda *call, name=name: calls.append((name, *call)))
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        logits = probe(next(probe.parameters()).new_zeros(1, *input_shape))
    if not isinstance(logits, Tensor) or logits.shape[2:] != tuple(input_shape[1:]):
        raise ValueError("it must give one tensor of logits of its input's size, so turn off any deep supervision")
    taps, voxels = [], logits[0, 0].numel() + 1
    for name, layer, (features,), output in reversed(calls):
        is_head = output is logits and max(layer.kernel_size) == 1 and features.shape[2:] == logits.shape[2:]
        # MONAI's UNet ends with convolutions of its logits, which are no features.
        if 1 < features[0, 0].numel() < voxels and (is_head or features.shape[1] > logits.shape[1]):
            taps.append(Tap(name, features.shape[1], is_head))
            voxels = features[0, 0].numel()
    if not taps:
        raise ValueError("it has no convolution whose input could serve as a feature map")
    return taps[::-1], logits.shape[1]


def with_prototypes(network: nn.Module, input_shape: Sequence[int], **prototypes: Any) -> nn.Module:
    """The network, with a `PrototypeHead` in place of its last layer."""
    (*_, last), classes = find_taps(network, input_shape)
    if not last.is_head:
        raise ValueError("prototypes replace a pointwise last layer on full-size features, and it has none")
    network.set_submodule(last.name, PrototypeHead(len(input_shape) - 1, last.channels, classes, **prototypes))
    return network


class Adapter(Segmenter):
    """Where the network has no pointwise head, its last feature map is enlarged and carries the logits along.

    Args:
        input_shape: (channels, *spatial) of a patch that the network takes.
    """

    def __init__(self, network: nn.Module, input_shape: Sequence[int], classes: int) -> None:
        taps, outputs = find_taps(network, input_shape)
        if outputs != classes:
            raise ValueError(f"it gives {outputs} classes, and the data has {classes}")
        widths = [tap.channels for tap in taps]
        super().__init__(len(input_shape) - 1, widths if taps[-1].is_head else [*widths, widths[-1] + classes])
        self.network, self.taps, self.classes = network, taps, classes

    @property
    def head(self) -> Callable[[Tensor], Tensor]:  # type: ignore[override]
        last = self.taps[-1]
        return self.network.get_submodule(last.name) if last.is_head else lambda both: both[:, -self.classes :]

    def forward(self, image: Tensor) -> Tensor:
        return self.network(image)

    def features(self, image: Tensor) -> list[Tensor]:
        seen: dict[Tap, Tensor] = {}
        logits = self._run(image, {tap: partial(seen.__setitem__, tap) for tap in self.taps})
        maps = [seen[tap] for tap in self.taps]
        if self.taps[-1].is_head:
            return maps
        return [*maps, torch.cat([F.interpolate(maps[-1], logits.shape[2:]).to(logits.dtype), logits], 1)]

    def with_dropout(self, image: Tensor, drop: Callable[[Tensor], Tensor], passes: int) -> Iterator[Tensor]:
        for _ in range(passes):
            yield self._run(image, {self.taps[0]: drop, self.taps[-1]: drop})

    def bare(self) -> nn.Module:
        return self.network

    def _run(self, image: Tensor, hooks: dict[Tap, Callable[[Tensor], Any]]) -> Tensor:
        """Each hook sees its feature map, and may return another."""
        with ExitStack() as stack:
            for tap, hook in hooks.items():
                layer = self.network.get_submodule(tap.name)
                stack.enter_context(layer.register_forward_pre_hook(lambda _, inputs, hook=hook: hook(*inputs)))
            return self.network(image)
