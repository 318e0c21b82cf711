import math
from functools import partial, reduce

import torch
from torch import Tensor

from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.losses import filtered_probabilities
from monai_semiweak.methods.mean_teacher import MeanTeacher
from monai_semiweak.methods.method import Setup
from monai_semiweak.networks import Segmenter


def _dropout(features: Tensor, rate: float) -> Tensor:
    """Dropout at `rate`, to the nearest 1/256. One random byte a value is many times faster on a CPU than torch's."""
    count, cut = features.numel(), min(round(256 * rate), 255)
    words = torch.empty(math.ceil(count / 8), dtype=torch.long, device=features.device).random_(-(2**63), None)
    kept = words.view(torch.uint8)[:count].ge_(cut).view(features.movedim(1, -1).shape).movedim(-1, 1)
    return features * kept.to(features.dtype).mul_(256 / (256 - cut))


def _channel_dropout(features: Tensor, rate: float) -> Tensor:
    return features * _dropout(features.new_ones(*features.shape[:2], *[1] * (features.ndim - 2)), rate)


class UncertaintyAwareMeanTeacher(MeanTeacher):
    """Yu et al. (appendix B.2): a Mean Teacher that is heeded only where its passes with dropout are sure.

    Args:
        threshold: the entropy below which the teacher is sure, as a share of the largest possible.
        drop_channels: drop whole feature maps, not single values.
    """

    def __init__(
        self,
        network: Segmenter,
        setup: Setup,
        *,
        decay: float = 0.5,
        weight: float = 1.0,
        passes: int = 8,
        dropout: float = 0.5,
        threshold: float = 0.5,
        drop_channels: bool = False,
    ) -> None:
        super().__init__(network, setup, decay=decay, weight=weight)
        self.passes, self.max_entropy = passes, threshold * math.log(setup.num_classes)
        self.drop = partial(_channel_dropout if drop_channels else _dropout, rate=dropout)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        (logits,) = self.network.with_dropout(batch.image, self.drop, 1)
        guide, candidates = self.teach(batch), batch.targets.candidates
        sure = torch.special.entr(filtered_probabilities(guide, candidates)).sum(1, keepdim=True) < self.max_entropy
        loss = self.loss(logits, guide, candidates, batch.inside & sure)
        return self.supervise(logits, batch) | {"consistency": self.weight * loss}

    def teacher_logits(self, image: Tensor) -> Tensor:
        passes = self.teacher.with_dropout(image, self.drop, self.passes)
        return reduce(Tensor.add_, (logits.float().softmax(1) for logits in passes)).clamp(min=1e-30).log()
