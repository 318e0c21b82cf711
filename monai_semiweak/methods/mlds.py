from torch import Tensor

from monai_semiweak.annotations import Kind
from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.losses import MultiLabelDeepSupervisionLoss
from monai_semiweak.methods.method import Method, Setup
from monai_semiweak.networks import DeepHeads, Segmenter


def level_heads(network: Segmenter, setup: Setup) -> DeepHeads:
    """The thesis's κ₀ to κₕ. At full size this is a second head, beside the network's own."""
    return DeepHeads("hidden", network.spatial_dims, network.feature_channels, setup.num_classes)


class MultiLabelDeepSupervision(Method):
    """Section 4.2.1: supervised training in which every level of the decoder learns from the masks."""

    kinds = frozenset({Kind.MASK})
    head = "hidden"
    warm_start = False

    def __init__(self, network: Segmenter, setup: Setup, *, weight: float = 1.0) -> None:
        super().__init__(network, setup)
        self.heads, self.loss, self.weight = level_heads(network, setup), MultiLabelDeepSupervisionLoss(), weight

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        features = self.network.features(batch.image)
        loss = self.loss(self.heads(features), batch.targets.candidates)
        return self.supervise(self.network.head(features[-1]), batch) | {"deep_supervision": self.weight * loss}
