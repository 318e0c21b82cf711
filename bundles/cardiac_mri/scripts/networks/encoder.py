"""A frozen, pretrained encoder, whose features a small network takes as further channels."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from scripts.networks.vision_transformer import VisionTransformer

# The features are those of the last block and of the one this many before it, which knows more of texture.
EARLIER = 2


class Encoder(nn.Module):
    """From slices, (N, channels, H, W), to the principal components of their tokens, (N, components, h, w).

    The transformer sees three channels at a time, and the last is repeated to fill them.

    Args:
        tokens: about how many a slice gets, whatever its size.
        transformer: the arguments of `VisionTransformer`.
    """

    centre: Tensor
    axes: Tensor

    def __init__(self, in_channels: int, components: int, tokens: int, **transformer: int) -> None:
        super().__init__()
        self.tokens, self.transformer = tokens, VisionTransformer(**transformer).requires_grad_(False).eval()
        width = 2 * self.transformer.embed.out_channels * math.ceil(in_channels / 3)
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("axes", torch.zeros(width, components))

    def input_size(self, shape: Sequence[int]) -> tuple[int, ...]:
        """The size at which it takes a slice of these proportions."""
        scale = math.sqrt(self.tokens / math.prod(shape))
        return tuple(max(round(scale * size), 1) * self.transformer.patch for size in shape)

    def forward(self, slices: Tensor) -> Tensor:
        return ((self.describe(slices) - self.centre) @ self.axes).movedim(-1, 1)

    def describe(self, slices: Tensor) -> Tensor:
        """Every feature of every token, (N, h, w, features)."""
        channels = torch.arange(math.ceil(slices.shape[1] / 3) * 3).clamp(max=slices.shape[1] - 1)
        by_block = [self.transformer(colours) for colours in slices[:, channels].split(3, 1)]
        kept = [
            maps[block].movedim(1, -1).float() for maps in by_block for block in (max(len(maps) - 1 - EARLIER, 0), -1)
        ]
        return torch.cat([F.layer_norm(one, one.shape[-1:]) for one in kept], -1)

    def fit(self, features: Tensor) -> None:
        """Find the components of these tokens, (n, features). Their variance is one on average."""
        features = features.cpu()  # Not every accelerator finds eigenvectors.
        centre, spread = features.mean(0), features.std(0) + 1e-6
        standardised = (features - centre) / spread
        variances, axes = torch.linalg.eigh(standardised.T @ standardised / len(features))
        strongest = slice(-self.axes.shape[1], None)
        self.centre.copy_(centre)
        self.axes.copy_(axes[:, strongest] / spread[:, None] / variances[strongest].mean().clamp(min=1e-6).sqrt())
