import torch
from torch import Tensor, nn

from monai_semiweak.annotations import Kind
from monai_semiweak.data.batch import Batch
from monai_semiweak.losses import ImageLabelLoss
from monai_semiweak.methods.method import Method, Setup
from monai_semiweak.networks import Segmenter


class MIL(Method):
    """Appendix A.2: the average of the last feature map tells which classes the image holds."""

    kinds = frozenset(Kind) - {Kind.UNLABELLED}
    levels = slice(-1, None)

    def __init__(self, network: Segmenter, setup: Setup, *, weight: float = 1.0) -> None:
        super().__init__(network, setup)
        widths = network.feature_channels[self.levels]
        self.classifiers = nn.ModuleList(nn.Linear(width, setup.num_classes) for width in widths)
        self.loss, self.weight = ImageLabelLoss(), weight

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        features = self.network.features(batch.image)
        losses = [
            self.loss(classify(level.movedim(1, -1).flatten(1, -2).mean(1)), batch.targets, batch.inside)
            for classify, level in zip(self.classifiers, features[self.levels])
        ]
        loss = self.weight * torch.stack(losses).mean()
        return self.supervise(self.network.head(features[-1]), batch) | {"image_labels": loss}


class DeepMIL(MIL):
    """MIL on every feature map of the decoder."""

    levels = slice(None)
