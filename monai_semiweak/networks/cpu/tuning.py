"""Gives any network's padded convolutions the kernel that is right and fastest on this CPU."""

import torch
from torch import Tensor, nn

from monai_semiweak.networks.convolution import SafeConv3d, is_eager_float32
from monai_semiweak.networks.cpu import winograd

# With fewer, spreading and gathering cost more than the products that they save.
WINOGRAD_CHANNELS, WINOGRAD_TILES = {2: 64, 3: 32}, 12


class _Tuned(nn.modules.conv._ConvNd):
    fixed_window: bool

    def takes_winograd(self, input: Tensor) -> bool:
        # Each new size needs maps of its own, which one scan does not repay.
        sizes_recur = self.training or self.fixed_window
        return sizes_recur and max(self.stride) == 1 and suits_winograd(input, self.weight)


class _Conv2d(_Tuned, nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102 - TorchScript skips a branch only if this stands alone
            if self.takes_winograd(input):
                return winograd.convolve(input, self.weight, self.bias)
        return self._conv_forward(input, self.weight, self.bias)


class _Conv3d(_Tuned, SafeConv3d):
    def forward(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102
            if self.takes_winograd(input):
                return winograd.convolve(input, self.weight, self.bias)
        return self.convolve(input)


TUNED: dict[type, type] = {nn.Conv2d: _Conv2d, nn.Conv3d: _Conv3d, SafeConv3d: _Conv3d}


def tune(network: nn.Module, *, fixed_window: bool = False) -> None:
    """In place, with the same weights. `fixed_window` is for a network that predicts at one size only."""
    for layer in network.modules():
        if type(layer) in TUNED and _is_plain(layer):
            layer.__class__ = TUNED[type(layer)]
            vars(layer)["fixed_window"] = fixed_window


def _is_plain(layer: nn.Module) -> bool:
    shape = {*layer.kernel_size}, {*layer.padding}, {*layer.dilation}  # type: ignore[misc]
    return shape == ({3}, {1}, {1}) and (layer.groups, layer.padding_mode) == (1, "zeros")


def suits_winograd(input: Tensor, weight: Tensor) -> bool:
    """For wide, channels-last weights where products are dearest: in float32, on a CPU with no more than AVX2."""
    if not is_eager_float32(input) or torch.backends.cpu.get_cpu_capability() != "AVX2" or input.ndim != weight.ndim:
        return False
    dims = weight.ndim - 2
    tiles = input.numel() / input.shape[1] / winograd.TILE**dims
    # More cores multiply faster, but share the memory that spreading and gathering wait for.
    channels = WINOGRAD_CHANNELS[dims] * max(torch.get_num_threads() / 4, 1)
    return weight.stride(1) == 1 and min(weight.shape[:2]) >= channels and tiles >= WINOGRAD_TILES
