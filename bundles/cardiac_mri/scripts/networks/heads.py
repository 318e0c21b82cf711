"""Heads that turn a feature map into logits."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from scripts.networks.layers import BATCH_NORM, CONV


def make_head(kind: str, spatial_dims: int, in_channels: int, out_channels: int, **prototypes: Any) -> nn.Module:
    """`linear` is one pointwise convolution, `hidden` the κ of section 4.1.2, and `prototypes` a `PrototypeHead`."""
    conv = CONV[spatial_dims]
    if kind == "linear":
        return conv(in_channels, out_channels, 1)
    if kind == "hidden":
        norm = BATCH_NORM[spatial_dims](in_channels)
        hidden = conv(in_channels, in_channels, 1, bias=False)
        return nn.Sequential(hidden, norm, nn.ReLU(inplace=True), conv(in_channels, out_channels, 1))
    if kind == "prototypes":
        return PrototypeHead(spatial_dims, in_channels, out_channels, **prototypes)
    raise ValueError(f"unknown head {kind!r}; choose linear, hidden or prototypes")


class PrototypeHead(nn.Module):
    """Logits s / τ, where s is an embedding's mean cosine similarity to a class's prototypes (II.26 to II.28).

    Args:
        embedding_size: by default as wide as the features, which is the thesis's 64 on its U-Net.
    """

    def __init__(
        self,
        spatial_dims: int,
        in_channels: int,
        out_channels: int,
        *,
        embedding_size: int | None = None,
        prototypes_per_class: int = 5,
        temperature: float = 0.05,
    ) -> None:
        super().__init__()
        conv, width = CONV[spatial_dims], embedding_size or in_channels
        norm = BATCH_NORM[spatial_dims](in_channels)
        self.embed = nn.Sequential(norm, conv(in_channels, width, 1), nn.LeakyReLU(inplace=True), conv(width, width, 1))
        # Prototypes that nearly cancel start every class with small logits, as a linear head does.
        prototypes = torch.randn(out_channels, prototypes_per_class, width) / width**0.5
        self.prototypes = nn.Parameter(prototypes - 0.9 * prototypes.mean(1, keepdim=True))
        self.temperature = temperature

    def forward(self, features: Tensor) -> Tensor:
        embeddings = self.embed(features).movedim(1, -1)
        # The mean of cosines is one product with the mean of the unit prototypes.
        scores = F.linear(embeddings, F.normalize(self.prototypes, dim=-1).mean(1) / self.temperature)
        inverse_length = embeddings.float().square().sum(-1).clamp(min=1e-12).rsqrt()
        return scores.movedim(-1, 1).contiguous() * inverse_length[:, None]
