"""Padded convolutions that steer around torch's weak spots on a CPU."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class SafeConv3d(nn.Conv3d):
    """For a kernel of 3 and a padding of 1."""

    def forward(self, input: Tensor) -> Tensor:
        return self.convolve(input)

    def convolve(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102 - TorchScript skips a branch only if this stands alone
            if not self.training and is_eager_float32(input):
                # For one small volume, torch would choose a kernel that takes up to ten times as long.
                settings = self.padding, self.stride, self.dilation, self.groups
                return torch.mkldnn_convolution(input, self.weight, self.bias, *settings)  # type: ignore[arg-type]
        # In bfloat16, the CPU's kernels give garbage for some thin maps. Two slices spoil the weights' gradient.
        deeper = int(self.training and input.is_cpu and input.shape[2] == 2)
        # With AMX, a stride that leaves a single column spoils the output too.
        wider = 2 * int(input.is_cpu and self.stride[2] > 1 and input.shape[4] <= 2)
        if not deeper and not wider:
            return self._conv_forward(input, self.weight, self.bias)
        output = self._conv_forward(F.pad(input, (0, wider, 0, 0, 0, deeper)), self.weight, self.bias)
        depth, width = (input.shape[2] - 1) // self.stride[0] + 1, (input.shape[4] - 1) // self.stride[2] + 1
        return output[:, :, :depth, :, :width]


def is_eager_float32(input: Tensor) -> bool:
    """Whether our own choice of kernel may run. An exported network has to do without."""
    exporting = torch.jit.is_tracing() or torch.compiler.is_compiling()
    float32 = input.dtype is torch.float32 and not torch.is_autocast_enabled("cpu")
    return input.is_cpu and float32 and not exporting and torch.backends.mkldnn.is_available()


def padded_convolution(spatial_dims: int, inputs: int, outputs: int, stride: Sequence[int] | int = 1) -> nn.Module:
    """Three voxels wide, without a bias."""
    return (SafeConv3d if spatial_dims == 3 else nn.Conv2d)(inputs, outputs, 3, stride, padding=1, bias=False)  # type: ignore[arg-type]
