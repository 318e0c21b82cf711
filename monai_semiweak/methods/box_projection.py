from torch import Tensor

from monai_semiweak.annotations import Kind
from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.losses import BoxProjectionLoss
from monai_semiweak.methods.method import Method, Setup
from monai_semiweak.networks import Segmenter


class BoxProjection(Method):
    """Tian et al. (appendix C.5): the prediction touches every line of each box, and stays within the boxes."""

    kinds = frozenset({Kind.MASK, Kind.BOX})
    needs_components = True

    def __init__(self, network: Segmenter, setup: Setup, *, weight: float = 1.0) -> None:
        super().__init__(network, setup)
        self.loss, self.weight = BoxProjectionLoss(include_background=not setup.background), weight

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.network(batch.image)
        return self.supervise(logits, batch) | {"box_projection": self.weight * self.loss(logits, batch.targets)}
