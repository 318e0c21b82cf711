from torch import Tensor

from monai_semiweak.augmentation.views import strong_view
from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.losses import PseudoLabelLoss
from monai_semiweak.methods.method import Method, Setup
from monai_semiweak.methods.passes import untracked, weak_pass
from monai_semiweak.networks import Segmenter


class FixMatch(Method):
    """Sohn et al. (appendix B.3): the weak view's confident, filtered labels teach the strong view."""

    def __init__(self, network: Segmenter, setup: Setup, *, threshold: float = 0.5, weight: float = 1.0) -> None:
        super().__init__(network, setup)
        self.loss, self.weight = PseudoLabelLoss(threshold=threshold), weight

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        logits, guide = weak_pass(self.network, batch)
        view = strong_view(batch.image, self.setup.strong, batch.rng)
        with untracked(self.network):
            strong = view.align(self.network(view.image))
        loss = self.loss(strong, guide, batch.targets.candidates, batch.inside & ~view.cut)
        return self.supervise(logits, batch) | {"pseudo_label": self.weight * loss}
