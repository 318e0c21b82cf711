import torch
from torch import Tensor
from torch.nn import functional as F

from monai_semiweak.annotations import Kind
from monai_semiweak.augmentation.views import strong_view
from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.losses import IICLoss
from monai_semiweak.methods.method import Method, Setup
from monai_semiweak.methods.passes import untracked
from monai_semiweak.networks import DeepHeads, Segmenter


class IIC(Method):
    """Appendix A.1: an over-clustering head on the last feature map learns what both views agree on."""

    kinds = frozenset({Kind.MASK, Kind.UNLABELLED})
    levels = slice(-1, None)

    def __init__(
        self, network: Segmenter, setup: Setup, *, clusters: int = 10, displacement: int = 5, weight: float = 1.0
    ) -> None:
        super().__init__(network, setup)
        self.heads = DeepHeads("linear", network.spatial_dims, network.feature_channels[self.levels], clusters)
        self.displacement, self.weight = displacement, weight

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        features = self.network.features(batch.image)
        view = strong_view(batch.image, self.setup.strong, batch.rng)
        with untracked(self.network):
            others = self.heads(self.network.features(view.image))
        seen, losses = (batch.inside & ~view.cut).float(), []
        for weak, strong in zip(self.heads(features), others):
            # Were every cell of a coarse map a neighbour of every other, there would be nothing to learn.
            loss = IICLoss(displacement=min(self.displacement, min(weak.shape[2:]) // 4))
            losses.append(loss(weak, view.align(strong), F.interpolate(seen, weak.shape[2:], mode="nearest-exact")))
        return self.supervise(self.network.head(features[-1]), batch) | {
            "iic": self.weight * torch.stack(losses).mean()
        }


class DeepIIC(IIC):
    """IIC on every feature map of the decoder."""

    levels = slice(None)
