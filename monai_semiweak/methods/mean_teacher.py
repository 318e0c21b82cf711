from torch import Tensor

from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.losses import ConsistencyLoss
from monai_semiweak.methods.method import Setup
from monai_semiweak.methods.teacher import WithTeacher
from monai_semiweak.networks import Segmenter


class MeanTeacher(WithTeacher):
    """Section 5.3.4: the student, on the weak view, agrees with the teacher on the strong one."""

    def __init__(self, network: Segmenter, setup: Setup, *, decay: float = 0.5, weight: float = 1.0) -> None:
        super().__init__(network, setup, decay)
        self.loss, self.weight = ConsistencyLoss(), weight

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.network(batch.image)
        loss = self.loss(logits, self.teach(batch), batch.targets.candidates, batch.inside)
        return self.supervise(logits, batch) | {"consistency": self.weight * loss}
