import torch
from torch import Tensor

from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.losses import PseudoLabelLoss
from monai_semiweak.methods.method import Method, Setup
from monai_semiweak.networks import Segmenter


class PseudoLabel(Method):
    """Appendix B.1: the supervised model labels every case once, and equation IV.1 balances the two losses.

    Args:
        alpha: how many times more the pseudo-labels weigh than the annotation.
        decay: of the two losses' moving averages.
    """

    offline_labels = True
    averages: Tensor

    def __init__(self, network: Segmenter, setup: Setup, *, alpha: float = 4.0, decay: float = 0.99) -> None:
        super().__init__(network, setup)
        self.loss, self.alpha, self.decay = PseudoLabelLoss(), alpha, decay
        # Only their ratio is used, so starting both from zero biases nothing.
        self.register_buffer("averages", torch.zeros(2))

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        if batch.pseudo_labels is None:
            raise ValueError("the method pseudo_label needs an earlier stage, whose predictions it learns from")
        logits = self.network(batch.image)
        losses = self.supervise(logits, batch)
        # A case that there was no time to label has no probabilities at all.
        labelled = batch.inside & (batch.pseudo_labels.sum(1, keepdim=True) > 0.5)
        # Probabilities serve as logits here, since only the likeliest candidate is asked for.
        pseudo = self.loss(logits, batch.pseudo_labels, batch.targets.candidates, labelled)
        self.averages.lerp_(torch.stack([torch.stack([*losses.values()]).sum(), pseudo]).detach(), 1 - self.decay)
        losses["pseudo_label"] = self.alpha * self.averages[0] / self.averages[1].clamp(min=1e-8) * pseudo
        return {name: loss / (1 + self.alpha) for name, loss in losses.items()}
