from copy import deepcopy
from dataclasses import replace

from torch import Tensor

from monai_semiweak.augmentation.views import strong_view
from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.methods.method import Method, Setup
from monai_semiweak.methods.passes import predicting
from monai_semiweak.networks import Segmenter


class WithTeacher(Method):
    """A method whose teacher is a moving average of the network (II.11), and is the model that predicts.

    Args:
        decay: the share of the teacher that each step keeps.
    """

    def __init__(self, network: Segmenter, setup: Setup, decay: float) -> None:
        super().__init__(network, setup)
        self.teacher, self.decay = deepcopy(network).requires_grad_(False), decay

    @property
    def predictor(self) -> Segmenter:
        return self.teacher

    def after_step(self) -> None:
        # Running statistics are averaged too, so that they stay those of the teacher's weights.
        for own, new in zip(self.teacher.state_dict().values(), self.network.state_dict().values()):
            if own.is_floating_point():
                own.lerp_(new, 1 - self.decay)
            else:
                own.copy_(new)

    def teach(self, batch: Batch) -> Tensor:
        """The teacher's logits of a strong view, aligned with the batch. Nothing is cut from what a teacher sees."""
        view = strong_view(batch.image, replace(self.setup.strong, cutouts=0), batch.rng)
        with predicting(self.teacher):
            return view.align(self.teacher_logits(view.image))

    def teacher_logits(self, image: Tensor) -> Tensor:
        return self.teacher(image)
