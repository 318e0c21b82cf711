"""Further heads, which methods use only while they train."""

from collections.abc import Sequence

from torch import Tensor, nn

from monai_semiweak.networks.cpu.shortcuts import group_norm_factors
from monai_semiweak.networks.heads import make_head
from monai_semiweak.networks.layers import CONV


def group_norm(channels: int) -> nn.GroupNorm:
    """The thesis's eight groups, or one where the channels do not divide into eight."""
    return nn.GroupNorm(1 if channels % 8 else 8, channels)


class EmbeddingHead(nn.Module):
    """Con2R's τ (section 5.1.2): group norm, a pointwise convolution, LeakyReLU and another convolution."""

    def __init__(self, in_channels: int, embedding_size: int = 64) -> None:
        super().__init__()
        self.norm = group_norm(in_channels)
        self.project = nn.Sequential(
            nn.Linear(in_channels, embedding_size), nn.LeakyReLU(), nn.Linear(embedding_size, embedding_size)
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.project(self.norm(features).movedim(1, -1)).movedim(-1, 1)

    def sample(self, features: Tensor, voxels: Tensor) -> Tensor:
        """What `forward` gives at flat indices, (B, n), as (B, n, E), without embedding any other voxel."""
        features = features.float()
        scale, shift = group_norm_factors(self.norm, [features])
        picked = features.movedim(1, -1).flatten(1, -2).gather(1, voxels[..., None].expand(-1, -1, features.shape[1]))
        return self.project(picked * scale[:, None] + shift[:, None])


class DeepHeads(nn.ModuleList):
    """A head on each of the last feature maps, one for each of `channels`."""

    def __init__(self, kind: str, spatial_dims: int, channels: Sequence[int], out_channels: int) -> None:
        super().__init__(make_head(kind, spatial_dims, width, out_channels) for width in channels)
        self.count = len(channels)

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        logits = []
        for level, head in enumerate(self):
            logits.append(head(features[level - self.count]))
        return logits


class ClassificationHead(nn.Module):
    """An image's logits, (B, C), after Mlynarski et al. (appendix C.5): pooling, convolutions and dense layers."""

    def __init__(self, spatial_dims: int, in_channels: int, out_channels: int, width: int = 32) -> None:
        super().__init__()
        conv, grid = CONV[spatial_dims], 11 if spatial_dims == 2 else 4
        layers: list[nn.Module] = [nn.AdaptiveAvgPool2d(grid) if spatial_dims == 2 else nn.AdaptiveAvgPool3d(grid)]
        for inputs in (in_channels, width, width, width):
            layers += [conv(inputs, width, 3, padding=1), nn.ReLU()]
        self.summarise = nn.Sequential(*layers, nn.Flatten(), nn.Linear(width * grid**spatial_dims, width), nn.ReLU())
        self.refine = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.classify = nn.Linear(width, out_channels)

    def forward(self, features: Tensor) -> Tensor:
        summary = self.summarise(features)
        return self.classify(summary + self.refine(summary))
