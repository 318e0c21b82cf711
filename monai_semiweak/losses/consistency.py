from torch import Tensor

from monai_semiweak.losses.loss import Loss
from monai_semiweak.losses.pseudo_label import filtered_probabilities, voxel_mean


class ConsistencyLoss(Loss):
    """Mean Teacher's squared error between the student's softmax and the teacher's filtered one.

    Takes both networks' logits and the candidates, all (B, C, *spatial), and which voxels count, (B, 1, *spatial).
    """

    def forward(self, logits: Tensor, teacher: Tensor, candidates: Tensor, mask: Tensor | None = None) -> Tensor:
        return voxel_mean((logits.float().softmax(1) - filtered_probabilities(teacher, candidates)).square(), mask)
