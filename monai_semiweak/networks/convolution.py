from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class _Conv3d(nn.Conv3d):
    """Steers around two weak spots of torch on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # noqa: SIM102 - TorchScript skips a branch only if this stands alone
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
    """Whether oneDNN may be called by name. An exported network has to run without it."""
    exporting = torch.jit.is_tracing() or torch.compiler.is_compiling()
    float32 = input.dtype is torch.float32 and not torch.is_autocast_enabled("cpu")
    return input.is_cpu and float32 and not exporting and torch.backends.mkldnn.is_available()


def padded_convolution(spatial_dims: int, inputs: int, outputs: int, stride: Sequence[int] | int = 1) -> nn.Module:
    """Three voxels wide, without a bias."""
    kind: type[nn.Module] = _Conv3d if spatial_dims == 3 else nn.Conv2d
    return kind(inputs, outputs, 3, stride, padding=1, bias=False)
