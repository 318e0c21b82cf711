"""The networks that a plan can name. A name is only ever looked up here, never imported, so a plan runs no code."""

from collections.abc import Callable
from importlib.metadata import entry_points

from monai.networks import nets
from torch import nn

from monai_semiweak.errors import InputError
from monai_semiweak.networks.light_unet import LightUNet
from monai_semiweak.networks.thesis_unet import ThesisUNet2D, ThesisUNet3D

Builder = Callable[..., nn.Module]
OURS: dict[str, Builder] = {network.__name__: network for network in (LightUNet, ThesisUNet2D, ThesisUNet3D)}
# MONAI's other networks have arguments that download or open files.
MONAI = "AttentionUnet BasicUNet DynUNet HighResNet MedNeXt SegResNet SegResNetDS SwinUNETR UNet UNETR VNet"
NETWORKS: dict[str, Builder] = OURS | {name: getattr(nets, name) for name in MONAI.split()}
PLUGINS = "monai_semiweak.networks"


def network_named(name: str) -> Builder:
    if name in NETWORKS:
        return NETWORKS[name]
    for plugin in entry_points(group=PLUGINS, name=name):
        return plugin.load()
    if "." in name:
        raise InputError(
            f"the network {name} needs code, and semiweak runs none from a bundle. If you trust the bundle, use "
            "`python -m monai.bundle run` with its configs/inference.json or configs/train.json"
        )
    raise InputError(
        f"unknown network {name!r}; install the package that adds it, or choose from {', '.join(NETWORKS)}"
    )


def register(builder: Builder) -> str:
    """The builder's name in a plan. Unless it has one already, that is its import path, known in this process only."""
    plugins = {plugin.name: plugin.load() for plugin in entry_points(group=PLUGINS)}
    name = next((name for name, known in (NETWORKS | plugins).items() if known is builder), import_path(builder))
    NETWORKS[name] = builder
    return name


def import_path(builder: Builder) -> str:
    return f"{builder.__module__}.{builder.__qualname__}"
