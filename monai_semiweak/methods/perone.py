from torch import Tensor

from monai_semiweak.augmentation.views import strong_view
from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.methods.mean_teacher import MeanTeacher
from monai_semiweak.methods.passes import predicting, untracked


class Perone(MeanTeacher):
    """Perone and Cohen-Adad (section 4.3.4): a Mean Teacher that perturbs the student's input, not the teacher's."""

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        view = strong_view(batch.image, self.setup.strong, batch.rng)
        with untracked(self.network):
            strong = view.align(self.network(view.image))
        with predicting(self.teacher):
            guide = self.teacher(batch.image)
        loss = self.loss(strong, guide, batch.targets.candidates, batch.inside & ~view.cut)
        return self.supervise(self.network(batch.image[: batch.num_masks]), batch) | {"consistency": self.weight * loss}
