from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F


class _Conv3d(nn.Conv3d):
    """On a CPU, torch's bfloat16 kernel leaves garbage in the weights' gradient of a map two slices deep."""

    def forward(self, input: Tensor) -> Tensor:
        if self.training and input.is_cpu and input.shape[2] == 2:
            deeper = self._conv_forward(F.pad(input, (0, 0, 0, 0, 0, 1)), self.weight, self.bias)
            return deeper[:, :, : 1 // self.stride[0] + 1]
        return self._conv_forward(input, self.weight, self.bias)


def padded_convolution(spatial_dims: int, inputs: int, outputs: int, stride: Sequence[int] | int = 1) -> nn.Module:
    """Three voxels wide, without a bias."""
    kind: type[nn.Module] = _Conv3d if spatial_dims == 3 else nn.Conv2d
    return kind(inputs, outputs, 3, stride, padding=1, bias=False)
