from torch import Tensor

from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.losses import MeanTaughtLoss
from monai_semiweak.methods.method import Method, Setup
from monai_semiweak.methods.mlds import level_heads
from monai_semiweak.networks import Segmenter


class SelfTaught(Method):
    """Section 4.2.2: the clean head learns from masks, and its filtered labels teach every level of the decoder."""

    head = "hidden"

    def __init__(self, network: Segmenter, setup: Setup, *, weight: float = 1.0) -> None:
        super().__init__(network, setup)
        self.heads, self.loss = level_heads(network, setup), MeanTaughtLoss(deep_weight=weight, consistency_weight=0)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        features = self.network.features(batch.image)
        logits = self.network.head(features[-1])
        taught = self.loss.taught_terms(logits, self.heads(features), logits, batch.targets.candidates, batch.inside)
        return self.supervise(logits, batch) | taught
