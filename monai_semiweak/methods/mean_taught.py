from torch import Tensor

from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.losses import MeanTaughtLoss
from monai_semiweak.methods.method import Setup
from monai_semiweak.methods.mlds import level_heads
from monai_semiweak.methods.teacher import WithTeacher
from monai_semiweak.networks import Segmenter


class MeanTaught(WithTeacher):
    """Section 4.2.3: Self-taught Deep Supervision whose labels come from a mean teacher on the strong view."""

    head = "hidden"

    def __init__(
        self,
        network: Segmenter,
        setup: Setup,
        *,
        decay: float = 0.5,
        weight: float = 1.0,
        consistency_weight: float = 1.0,
        student_predicts: bool = False,
    ) -> None:
        super().__init__(network, setup, decay)
        self.heads = level_heads(network, setup)
        self.loss = MeanTaughtLoss(deep_weight=weight, consistency_weight=consistency_weight)
        self.student_predicts = student_predicts

    @property
    def predictor(self) -> Segmenter:
        return self.network if self.student_predicts else self.teacher

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        features = self.network.features(batch.image)
        logits, deep = self.network.head(features[-1]), self.heads(features)
        taught = self.loss.taught_terms(logits, deep, self.teach(batch), batch.targets.candidates, batch.inside)
        return self.supervise(logits, batch) | taught
