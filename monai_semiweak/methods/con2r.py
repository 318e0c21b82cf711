import math
from collections.abc import Sequence

import torch
from torch import Tensor

from monai_semiweak.augmentation.views import strong_view
from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.losses import filtered_probabilities
from monai_semiweak.losses.con2r import Samples, con2r_loss
from monai_semiweak.methods.method import Method, Setup
from monai_semiweak.methods.passes import untracked, weak_pass
from monai_semiweak.networks import EmbeddingHead, Segmenter


class Con2R(Method):
    """Section 5.2.2: the strong view's embeddings follow nearness and the weak view's filtered predictions.

    The defaults come from the patch, and are the thesis's at its patch for BraTS.

    Args:
        both_views: take the neighbours from the weak view, as chapter 6 does. The default in 2D.
    """

    def __init__(
        self,
        network: Segmenter,
        setup: Setup,
        *,
        num_samples: int | None = None,
        receptive_size: Sequence[int] | int | None = None,
        alpha: float = 0.2,
        embedding_size: int = 64,
        weight: float = 1.0,
        both_views: bool | None = None,
    ) -> None:
        super().__init__(network, setup)
        patch, flat = setup.patch, network.spatial_dims == 2
        self.num_samples = num_samples or min(max(math.prod(patch) // 100, 256), 3375)
        self.receptive_size = receptive_size or min(*patch, math.ceil(max(patch) / 3), 16 if flat else 32)
        self.both_views = flat if both_views is None else both_views
        self.alpha, self.weight = alpha, weight
        self.embed = EmbeddingHead(network.feature_channels[-1], embedding_size)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        view = strong_view(batch.image, self.setup.strong, batch.rng)
        # The small constant leaves something to draw from a patch that is all padding or cut out.
        chances = (batch.inside & ~view.cut).flatten(1) + 1e-12
        voxels = torch.multinomial(chances, 2 * self.num_samples, replacement=True)
        with untracked(self.network):
            strong = view.align(self.network.features(view.image)[-1])
        if self.both_views:
            weak = self.network.features(batch.image)[-1]
            logits = guide = self.network.head(weak)
            embeddings = torch.cat(list(map(self.embed.sample, (strong, weak), voxels.chunk(2, 1))), 1)
        else:
            logits, guide = weak_pass(self.network, batch)
            embeddings = self.embed.sample(strong, voxels)
        probabilities = filtered_probabilities(guide, batch.targets.candidates)
        query, neighbors = Samples.at(voxels, embeddings, probabilities).split(self.num_samples)
        loss = con2r_loss(query, neighbors, batch.image.shape[2:], self.receptive_size, self.alpha)
        return self.supervise(logits, batch) | {"con2r": self.weight * loss}
