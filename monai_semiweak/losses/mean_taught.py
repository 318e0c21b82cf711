"""The objective of Self-taught and Mean-taught Deep Supervision (sections 4.2.2 and 4.2.3)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from monai_semiweak.losses.candidate import candidate_cross_entropy, filter_logits
from monai_semiweak.losses.consistency import ConsistencyLoss
from monai_semiweak.losses.deep_supervision import MultiLabelDeepSupervisionLoss
from monai_semiweak.losses.loss import Loss


def taught_candidates(guide: Tensor, candidates: Tensor, mask: Tensor | None = None) -> Tensor:
    """Narrow each voxel within `mask` to the candidate that the logits in `guide` favour (II.10)."""
    labels = filter_logits(guide.detach(), candidates).max(1, keepdim=True).indices
    chosen = torch.zeros_like(candidates).scatter_(1, labels, True)
    return chosen if mask is None else chosen | (candidates & ~mask)


class MeanTaughtLoss(Loss):
    """Cross-entropy on annotation, deep supervision by the teacher's filtered labels, and consistency with it.

    With the student's own logits as the teacher's and a `consistency_weight` of 0, this is the Self-taught objective.
    """

    def __init__(self, *, deep_weight: float = 1.0, consistency_weight: float = 1.0) -> None:
        super().__init__()
        self.deep_weight, self.consistency_weight = deep_weight, consistency_weight
        self.deep, self.consistency = MultiLabelDeepSupervisionLoss(), ConsistencyLoss()

    def forward(
        self, logits: Tensor, deep: Sequence[Tensor], teacher: Tensor, candidates: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        """
        Args:
            logits: the student's clean head, (B, C, *spatial).
            deep: its other heads, one for each level.
            teacher: the teacher's logits, aligned with the student's.
            mask: (B, 1, *spatial), where the teacher is heeded.
        """
        taught = self.taught_terms(logits, deep, teacher, candidates, mask)
        return sum(taught.values(), candidate_cross_entropy(logits, candidates))

    def taught_terms(
        self, logits: Tensor, deep: Sequence[Tensor], teacher: Tensor, candidates: Tensor, mask: Tensor | None = None
    ) -> dict[str, Tensor]:
        """The weighted terms that come from the teacher, by name."""
        terms = {"deep_supervision": self.deep_weight * self.deep(deep, taught_candidates(teacher, candidates, mask))}
        if self.consistency_weight:
            terms["consistency"] = self.consistency_weight * self.consistency(logits, teacher, candidates, mask)
        return terms
