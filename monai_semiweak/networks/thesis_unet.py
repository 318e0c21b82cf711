"""The two U-Nets of the thesis. They take inputs of any size."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from monai_semiweak.networks.convolution import padded_convolution
from monai_semiweak.networks.cpu.shortcuts import convolve_before_enlarging, convolve_joined
from monai_semiweak.networks.cpu.tuning import suits_winograd, tune
from monai_semiweak.networks.heads import make_head
from monai_semiweak.networks.layers import BATCH_NORM, MAX_POOL
from monai_semiweak.networks.segmenter import Segmenter
from monai_semiweak.networks.training_heads import group_norm


def _is_doubled(coarse: Tensor, fine: Tensor) -> bool:
    return fine.shape[2:] == tuple(2 * size for size in coarse.shape[2:])


class _ClassicUNet(Segmenter):
    """Two convolutions a level, max pooling, interpolation and concatenated skips."""

    upsampling: str

    def __init__(
        self,
        spatial_dims: int,
        in_channels: int,
        out_channels: int,
        channels: Sequence[int],
        head: str,
        xavier: bool,
        upsampling: str,
        **prototypes: Any,
    ) -> None:
        super().__init__(spatial_dims, channels[::-1])
        self.upsampling = upsampling
        self.pool = MAX_POOL[spatial_dims](2, ceil_mode=True)
        self.encoder = nn.ModuleList(map(self.level, [in_channels, *channels], channels))
        widths = self.feature_channels
        self.decoder = nn.ModuleList(self.level(coarse + fine, fine) for coarse, fine in zip(widths, widths[1:]))
        self.head = make_head(head, spatial_dims, channels[0], out_channels, **prototypes)
        for layer in self.modules():
            if xavier and isinstance(layer, nn.Conv2d | nn.Conv3d):
                nn.init.xavier_uniform_(layer.weight)
        tune(self, fixed_window=True)

    def level(self, inputs: int, outputs: int) -> nn.Module:
        raise NotImplementedError

    def encode(self, image: Tensor) -> list[Tensor]:
        maps: list[Tensor] = []
        for level in self.encoder:
            maps.append(level(self.pool(maps[-1]) if len(maps) else image))
        return maps

    def decode(self, encoded: list[Tensor]) -> list[Tensor]:
        maps = [encoded[-1]]
        for depth, level in enumerate(self.decoder):
            skip = encoded[-2 - depth]
            if not torch.jit.is_scripting():
                quick = self._shortcut(level, skip, maps[-1])
                if quick is not None:
                    maps.append(quick)
                    continue
            enlarged = F.interpolate(maps[-1], skip.shape[2:], mode=self.upsampling)
            if self.training and enlarged.requires_grad and enlarged.is_cpu and self.upsampling != "nearest":
                # Makes dense the gradient, a slice of the concatenation's, which else takes a far slower kernel.
                enlarged = enlarged * 1
            maps.append(level(torch.cat([skip, enlarged.to(skip.dtype)], 1)))
        return maps

    def _shortcut(self, level: nn.Module, skip: Tensor, coarse: Tensor) -> Tensor | None:
        """A decoder level's output without the enlarged map, where that is faster."""
        first, second, *rest = level.children()
        if isinstance(first, nn.GroupNorm) and isinstance(second, nn.Conv3d) and _is_doubled(coarse, skip):
            return nn.Sequential(*rest)(convolve_joined(first, second, skip, coarse))
        if isinstance(first, nn.Conv2d) and suits_winograd(skip, first.weight):
            joined = convolve_before_enlarging(first.weight, first.bias, skip, coarse, self.upsampling)
            return nn.Sequential(second, *rest)(joined)
        return None


class ThesisUNet3D(_ClassicUNet):
    """Section 5.3.3: group norm, convolution and ReLU, and nearest-neighbour upsampling."""

    def __init__(
        self,
        spatial_dims: int = 3,
        in_channels: int = 1,
        out_channels: int = 4,
        channels: Sequence[int] = (64, 128, 256, 256),
        head: str = "linear",
        xavier: bool = True,
        **prototypes: Any,
    ) -> None:
        super().__init__(spatial_dims, in_channels, out_channels, channels, head, xavier, "nearest", **prototypes)

    def level(self, inputs: int, outputs: int) -> nn.Module:
        # As in Çiçek et al.'s 3D U-Net, a level that widens does so in its second convolution.
        middle = min(max(inputs, outputs // 2), outputs)
        layers: list[nn.Module] = []
        for before, after in (inputs, middle), (middle, outputs):
            convolution = padded_convolution(self.spatial_dims, before, after)
            layers += [group_norm(before), convolution, nn.ReLU(inplace=True)]
        return nn.Sequential(*layers)


class ThesisUNet2D(_ClassicUNet):
    """Section 4.3.3: convolution, batch norm and ReLU, four steps down, and bilinear upsampling."""

    def __init__(
        self,
        spatial_dims: int = 2,
        in_channels: int = 1,
        out_channels: int = 4,
        channels: Sequence[int] = (64, 128, 256, 512, 512),
        head: str = "hidden",
        xavier: bool = True,
        **prototypes: Any,
    ) -> None:
        upsampling = "bilinear" if spatial_dims == 2 else "trilinear"
        super().__init__(spatial_dims, in_channels, out_channels, channels, head, xavier, upsampling, **prototypes)

    def level(self, inputs: int, outputs: int) -> nn.Module:
        layers: list[nn.Module] = []
        for before in inputs, outputs:
            convolution = padded_convolution(self.spatial_dims, before, outputs)
            layers += [convolution, BATCH_NORM[self.spatial_dims](outputs), nn.ReLU(inplace=True)]
        return nn.Sequential(*layers)
