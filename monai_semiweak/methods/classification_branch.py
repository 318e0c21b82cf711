from torch import Tensor

from monai_semiweak.annotations import Kind
from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.losses import ImageLabelLoss
from monai_semiweak.methods.method import Method, Setup
from monai_semiweak.networks import ClassificationHead, Segmenter


class ClassificationBranch(Method):
    """Mlynarski et al. (appendix C.5): a second branch tells which classes the image holds."""

    kinds = frozenset(Kind) - {Kind.UNLABELLED}

    def __init__(self, network: Segmenter, setup: Setup, *, weight: float = 1.0) -> None:
        super().__init__(network, setup)
        self.branch = ClassificationHead(network.spatial_dims, network.feature_channels[-1], setup.num_classes)
        self.loss, self.weight = ImageLabelLoss(), weight

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        features = self.network.features(batch.image)[-1]
        loss = self.loss(self.branch(features), batch.targets, batch.inside)
        return self.supervise(self.network.head(features), batch) | {"image_labels": self.weight * loss}
