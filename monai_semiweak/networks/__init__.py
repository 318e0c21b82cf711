"""Networks and heads, usable alone."""

from monai_semiweak.networks.light_unet import LightUNet
from monai_semiweak.networks.segmenter import Segmenter

__all__ = ["LightUNet", "Segmenter"]
