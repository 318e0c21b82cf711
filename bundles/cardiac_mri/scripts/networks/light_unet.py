from collections.abc import Sequence

from torch import Tensor, nn

from scripts.networks.convolution import padded_convolution
from scripts.networks.heads import make_head
from scripts.networks.layers import BATCH_NORM, TRANSPOSED_CONV
from scripts.networks.segmenter import Segmenter


class LightUNet(Segmenter):
    """The planner's U-Net, shaped for speed: strided convolutions, batch norm and additive skips.

    Args:
        channels: the width of each level, finest first.
        strides: for each step down, the stride along each axis. Any input size will do.
        head: see `make_head`.
    """

    def __init__(
        self,
        spatial_dims: int,
        in_channels: int,
        out_channels: int,
        channels: Sequence[int] = (16, 32, 64, 128),
        strides: Sequence[Sequence[int]] | None = None,
        head: str = "linear",
    ) -> None:
        super().__init__(spatial_dims, channels[::-1])
        strides = strides or [(2,) * spatial_dims] * (len(channels) - 1)

        def block(inputs: int, outputs: int, stride: Sequence[int] | int = 1) -> list[nn.Module]:
            convolution = padded_convolution(spatial_dims, inputs, outputs, stride)
            return [convolution, BATCH_NORM[spatial_dims](outputs), nn.ReLU(inplace=True)]

        levels = list(zip(channels[:-1], channels[1:], strides, strict=True))
        self.encoder = nn.ModuleList(
            [nn.Sequential(*block(in_channels, channels[0]), *block(channels[0], channels[0]))]
            + [nn.Sequential(*block(fine, coarse, stride), *block(coarse, coarse)) for fine, coarse, stride in levels]
        )
        up = TRANSPOSED_CONV[spatial_dims]
        self.ups = nn.ModuleList(up(coarse, fine, stride, stride, bias=False) for fine, coarse, stride in levels[::-1])
        self.decoder = nn.ModuleList(nn.Sequential(*block(fine, fine)) for fine, _, _ in levels[::-1])
        self.head = make_head(head, spatial_dims, channels[0], out_channels)

    def encode(self, image: Tensor) -> list[Tensor]:
        maps = [image]
        for level in self.encoder:
            maps.append(level(maps[-1]))
        return maps[1:]

    def decode(self, encoded: list[Tensor]) -> list[Tensor]:
        maps = [encoded[-1]]
        for depth, (up, level) in enumerate(zip(self.ups, self.decoder)):
            skip, enlarged = encoded[-2 - depth], up(maps[-1])
            # A step down rounds an odd size up. Training skips a cut that removes nothing, as its gradient is a copy.
            if not self.training or enlarged.shape != skip.shape:
                for axis in range(2, skip.ndim):
                    enlarged = enlarged.narrow(axis, 0, skip.size(axis))
            maps.append(level(enlarged + skip))
        return maps
