from copy import deepcopy

import torch
from torch import Tensor, nn

from monai_semiweak.networks.training_heads import EmbeddingHead


class WithEmbeddings(nn.Module):
    """A copy of a segmentation network that returns its logits and, from the same features, Con2R's embeddings.

    Args:
        head: the name of the network's last module, which turns features into logits: `output_block` in DynUNet
            (without deep supervision), `conv_final` in SegResNet, `final_conv` in BasicUNet, `out` in UNETR.
    """

    def __init__(self, network: nn.Module, head: str, embedding_size: int = 64) -> None:
        super().__init__()
        self.body = deepcopy(network)
        modules = dict(self.body.named_modules())
        layers = modules[head].modules() if head in modules else ()
        widths = [layer.in_channels for layer in layers if isinstance(layer, nn.Conv2d | nn.Conv3d)]
        if not widths:
            parts = ", ".join(name for name, _ in network.named_children())
            raise ValueError(f"{head!r} names no convolution in {type(network).__name__}, whose parts are {parts}")
        self.head = modules[head]
        self.body.set_submodule(head, nn.Identity())
        self.embed = EmbeddingHead(widths[0], embedding_size).to(next(network.parameters()))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(image)
        return self.head(features), self.embed(features)

    @torch.jit.export
    def segment(self, image: Tensor) -> Tensor:
        """The logits alone, as the network itself gave them."""
        return self.head(self.features(image))

    def features(self, image: Tensor) -> Tensor:
        features = self.body(image)
        if isinstance(features, Tensor):
            return features
        raise TypeError("WithEmbeddings needs a network with one output; turn off its deep supervision")
