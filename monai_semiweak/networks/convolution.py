"""The networks' convolutions, each by the kernel that is right and fastest on this hardware."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from monai_semiweak.networks.cpu import winograd

# With fewer, spreading and gathering cost more than the products that they save.
WINOGRAD_CHANNELS, WINOGRAD_TILES = {2: 64, 3: 32}, 12


class _Padded(nn.modules.conv._ConvNd):
    predicts_any_size = False

    def takes_winograd(self, input: Tensor) -> bool:
        # Each new size needs maps of its own, which one scan does not repay.
        sizes_recur = self.training or not self.predicts_any_size
        return sizes_recur and max(self.stride) == 1 and suits_winograd(input, self.weight)


class _Conv2d(_Padded, nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102 - TorchScript skips a branch only if this stands alone
            if self.takes_winograd(input):
                return winograd.convolve(input, self.weight, self.bias)
        return self._conv_forward(input, self.weight, self.bias)


class _Conv3d(_Padded, nn.Conv3d):
    """Also steers around two weak spots of torch on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            if self.takes_winograd(input):
                return winograd.convolve(input, self.weight, self.bias)
            if not self.training and _is_eager_float32(input):
                # For one small volume, torch would choose a kernel that takes up to ten times as long.
                settings = self.padding, self.stride, self.dilation, self.groups
                return torch.mkldnn_convolution(input, self.weight, self.bias, *settings)  # type: ignore[arg-type]
        if self.training and input.is_cpu and input.shape[2] == 2:
            # The bfloat16 kernel leaves garbage in the weights' gradient of a map two slices deep.
            deeper = self._conv_forward(F.pad(input, (0, 0, 0, 0, 0, 1)), self.weight, self.bias)
            return deeper[:, :, : 1 // self.stride[0] + 1]
        return self._conv_forward(input, self.weight, self.bias)


def _is_eager_float32(input: Tensor) -> bool:
    """Whether our own choice of kernel may run. An exported network has to do without."""
    exporting = torch.jit.is_tracing() or torch.compiler.is_compiling()
    float32 = input.dtype is torch.float32 and not torch.is_autocast_enabled("cpu")
    return input.is_cpu and float32 and not exporting and torch.backends.mkldnn.is_available()


def suits_winograd(input: Tensor, weight: Tensor) -> bool:
    """For wide, channels-last weights where products are dearest: in float32, on a CPU with no more than AVX2."""
    if not _is_eager_float32(input) or torch.backends.cpu.get_cpu_capability() != "AVX2" or input.ndim != weight.ndim:
        return False
    dims = weight.ndim - 2
    tiles = input.numel() / input.shape[1] / winograd.TILE**dims
    # More cores multiply faster, but share the memory that spreading and gathering wait for.
    channels = WINOGRAD_CHANNELS[dims] * max(torch.get_num_threads() / 4, 1)
    return weight.stride(1) == 1 and min(weight.shape[:2]) >= channels and tiles >= WINOGRAD_TILES


def padded_convolution(
    spatial_dims: int, inputs: int, outputs: int, stride: Sequence[int] | int = 1, *, predicts_any_size: bool = False
) -> nn.Module:
    """Three voxels wide, without a bias. `predicts_any_size` is for a network whose windows are fitted to each scan."""
    kind: Any = _Conv3d if spatial_dims == 3 else _Conv2d
    convolution: _Padded = kind(inputs, outputs, 3, stride, padding=1, bias=False)
    convolution.predicts_any_size = predicts_any_size
    return convolution
