from torch import Tensor

from monai_semiweak.annotations.targets import Targets
from monai_semiweak.losses.deep_supervision import multi_label_loss
from monai_semiweak.losses.loss import Loss


class ImageLabelLoss(Loss):
    """Binary cross-entropy on which classes an image holds, as any kind of annotation shows (section 6.1.1).

    A class that is neither known to be present nor ruled out everywhere is left out.
    """

    def forward(self, logits: Tensor, targets: Targets, mask: Tensor | None = None) -> Tensor:
        """`logits` is (B, C), or a map, (B, C, *size), which is averaged. `mask` is false on padding."""
        possible = targets.candidates if mask is None else targets.candidates & mask
        pooled = logits.float().flatten(2).mean(2) if logits.ndim > 2 else logits
        return multi_label_loss(pooled, targets.present, possible.flatten(2).any(2))
