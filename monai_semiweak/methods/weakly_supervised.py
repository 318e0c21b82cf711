import torch
from torch import Tensor

from monai_semiweak.annotations import Kind
from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.losses.candidate import FEW_VOXELS, TINY, masked_mean
from monai_semiweak.losses.edge import edge_loss
from monai_semiweak.losses.probabilities import class_probabilities
from monai_semiweak.methods.method import Method, Setup
from monai_semiweak.networks import Segmenter

EDGE_WEIGHT = 6.0
# The least share of an image that a class is asked to cover when it is known to be somewhere in it.
LEAST_SHARE = 0.01


class WeaklySupervised(Method):
    """Learns from annotation that shows no outline: scribbles, points and image-level labels.

    Args:
        edges: the weight of the loss that spreads a class up to the edges in the image.
    """

    kinds = frozenset({Kind.MASK, Kind.POINT, Kind.IMAGE})
    warm_start = False

    def __init__(self, network: Segmenter, setup: Setup, *, edges: float = EDGE_WEIGHT) -> None:
        super().__init__(network, setup)
        self.edges = edges

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        probabilities, candidates = class_probabilities(self.network(batch.image)), batch.targets.candidates
        possible = (probabilities * (candidates & batch.inside)).flatten(2)
        least = max(int(LEAST_SHARE * possible.shape[2]), 1)
        marks = (candidates & (candidates.sum(1, keepdim=True) == 1)).flatten(2)
        count = marks.sum(2)
        # A click is one voxel among thousands in the cross-entropy, so here it counts as much as a whole image's label.
        found = torch.where(
            count > 0, (possible * marks).sum(2) / count.clamp(min=1), possible.topk(least, sorted=False).values.mean(2)
        )
        return self.annotation_losses(probabilities, candidates) | {
            "presence": masked_mean(-(found + TINY).log(), batch.targets.present & (count < max(least, FEW_VOXELS))),
            "edges": self.edges * edge_loss(probabilities, batch.intensities, batch.inside, batch.rng),
        }
