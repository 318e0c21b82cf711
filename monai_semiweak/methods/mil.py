from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from monai_semiweak.annotations import Kind
from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.losses import ImageLabelLoss
from monai_semiweak.methods.method import Method, Setup
from monai_semiweak.networks import Segmenter


class MIL(Method):
    """Appendix A.2: the average of the last feature map tells which classes the image holds.

    Args:
        maps: other feature maps of the decoder to use, where 0 is the coarsest.
    """

    kinds = frozenset(Kind) - {Kind.UNLABELLED}
    levels = slice(-1, None)

    def __init__(
        self,
        network: Segmenter,
        setup: Setup,
        *,
        weight: float = 1.0,
        maps: Sequence[int] | None = None,
        pooling: Literal["mean", "max"] = "mean",
    ) -> None:
        super().__init__(network, setup)
        self.maps = maps or range(len(network.feature_channels))[self.levels]
        self.pool = torch.amax if pooling == "max" else torch.mean
        widths = [network.feature_channels[level] for level in self.maps]
        self.classifiers = nn.ModuleList(nn.Linear(width, setup.num_classes) for width in widths)
        self.loss, self.weight = ImageLabelLoss(), weight

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        features = self.network.features(batch.image)
        losses = [
            self.loss(
                classify(self.pool(features[level].movedim(1, -1).flatten(1, -2), 1)), batch.targets, batch.inside
            )
            for classify, level in zip(self.classifiers, self.maps)
        ]
        loss = self.weight * torch.stack(losses).mean()
        return self.supervise(self.network.head(features[-1]), batch) | {"image_labels": loss}


class DeepMIL(MIL):
    """MIL on every feature map of the decoder."""

    levels = slice(None)
