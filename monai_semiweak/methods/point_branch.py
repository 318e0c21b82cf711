from torch import Tensor

from monai_semiweak.annotations import Kind
from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.losses import PointDistanceLoss
from monai_semiweak.methods.method import Method, Setup
from monai_semiweak.networks import Segmenter, make_head


class EuclideanPoints(Method):
    """Appendix C.5: a second head regresses each class's distance to its points."""

    kinds = frozenset({Kind.MASK, Kind.POINT})
    needs_components = True

    def __init__(self, network: Segmenter, setup: Setup, *, weight: float = 1.0) -> None:
        super().__init__(network, setup)
        self.branch = make_head("linear", network.spatial_dims, network.feature_channels[-1], setup.num_classes)
        self.loss, self.weight = PointDistanceLoss(include_background=not setup.background), weight

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        features = self.network.features(batch.image)[-1]
        loss = self.loss(self.branch(features), batch.targets, batch.intensities, batch.inside)
        return self.supervise(self.network.head(features), batch) | {"point_distance": self.weight * loss}


class GeodesicPoints(EuclideanPoints):
    """The same with geodesic distances, in which a change of 1 in intensity is as far as `contrast` voxels."""

    def __init__(self, network: Segmenter, setup: Setup, *, weight: float = 1.0, contrast: float = 10.0) -> None:
        super().__init__(network, setup, weight=weight)
        self.loss.contrast = contrast
