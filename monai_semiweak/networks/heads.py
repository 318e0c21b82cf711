"""Heads that turn a feature map into logits."""

from monai.networks.layers import Conv, Norm
from torch import nn


def make_head(kind: str, spatial_dims: int, in_channels: int, out_channels: int) -> nn.Module:
    """`linear` is one pointwise convolution. `hidden` is the κ of section 4.1.2, which has a hidden layer."""
    conv = Conv[Conv.CONV, spatial_dims]
    if kind == "linear":
        return conv(in_channels, out_channels, 1)
    if kind == "hidden":
        norm = Norm[Norm.BATCH, spatial_dims](in_channels)
        return nn.Sequential(conv(in_channels, in_channels, 1), norm, nn.ReLU(), conv(in_channels, out_channels, 1))
    raise ValueError(f"unknown head {kind!r}")
