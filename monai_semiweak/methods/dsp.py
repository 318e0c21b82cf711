import torch
from torch import Tensor

from monai_semiweak.augmentation.views import strong_view
from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.losses import DSPLoss, PseudoLabelLoss
from monai_semiweak.methods.method import Method, Setup
from monai_semiweak.methods.passes import untracked
from monai_semiweak.networks import Segmenter


class DecoupledSemanticPrototypes(Method):
    """Equation II.36: supervision, filtered pseudo-labels for the strong view, and the DSP loss on both views.

    Args:
        weight: the λ of every kind of instance. By default the thesis's 0.1 on a network as wide as its own, and 0.01
            on a narrower one. Too large a weight makes structures too large.
        softmax: see `DSPLoss`.
        kind_weights: factors on `weight` for masks, boxes, points and image-level labels.
    """

    head = "prototypes"
    needs_components = True

    def __init__(
        self,
        network: Segmenter,
        setup: Setup,
        *,
        weight: float | None = None,
        pseudo_label_weight: float = 1.0,
        softmax: bool = False,
        kind_weights: tuple[float, float, float, float] = (1, 1, 1, 1),
    ) -> None:
        super().__init__(network, setup)
        if weight is None:
            weight = 0.1 if network.feature_channels[-1] >= 64 else 0.01
        mask, box, point, image = (weight * factor for factor in kind_weights)
        self.contrast = DSPLoss(
            mask_weight=mask, box_weight=box, point_weight=point, image_weight=image, softmax=softmax
        )
        self.pseudo_label, self.pseudo_label_weight = PseudoLabelLoss(), pseudo_label_weight

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        weak = self.network(batch.image)
        view = strong_view(batch.image, self.setup.strong, batch.rng)
        with untracked(self.network):
            strong = view.align(self.network(view.image))
        pseudo = self.pseudo_label(strong, weak, batch.targets.candidates, batch.inside & ~view.cut)
        # An instance may lie in what was cut out, so there the weak view's scores stand in.
        views = weak, torch.where(view.cut, weak, strong)
        first, second = (self.contrast(logits, batch.targets, batch.inside) for logits in views)
        return self.supervise(weak, batch) | {"pseudo_label": self.pseudo_label_weight * pseudo, "dsp": first + second}
