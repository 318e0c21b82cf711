"""The networks that a plan can name."""

from collections.abc import Callable

from torch import nn

from monai_semiweak.networks.light_unet import LightUNet
from monai_semiweak.networks.thesis_unet import ThesisUNet2D, ThesisUNet3D
from monai_semiweak.registry import Registry

OURS = {network.__name__: network for network in (LightUNet, ThesisUNet2D, ThesisUNet3D)}
# MONAI's other networks have arguments that download or open files.
MONAI = "AttentionUnet BasicUNet DynUNet HighResNet MedNeXt SegResNet SegResNetDS SwinUNETR UNet UNETR VNet"
NETWORKS = Registry[Callable[..., nn.Module]](
    "network", OURS, {name: f"monai.networks.nets:{name}" for name in MONAI.split()}
)
