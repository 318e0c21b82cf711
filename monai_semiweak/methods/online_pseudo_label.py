from torch import Tensor

from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.losses import PseudoLabelLoss
from monai_semiweak.methods.method import Method, Setup
from monai_semiweak.networks import Segmenter


class OnlinePseudoLabel(Method):
    """Section 6.4.4: the network learns from its own filtered labels of the same pass."""

    def __init__(self, network: Segmenter, setup: Setup, *, threshold: float = 0.0, weight: float = 1.0) -> None:
        super().__init__(network, setup)
        self.loss, self.weight = PseudoLabelLoss(threshold=threshold), weight

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.network(batch.image)
        loss = self.loss(logits, logits, batch.targets.candidates, batch.inside)
        return self.supervise(logits, batch) | {"pseudo_label": self.weight * loss}
