from dataclasses import dataclass

import numpy as np
from torch import Tensor

from monai_semiweak.annotations import Kind
from monai_semiweak.annotations.targets import Targets


@dataclass(frozen=True, eq=False)
class Batch:
    """One step's patches, weakly augmented.

    Attributes:
        image: (B, channels, *spatial).
        inside: (B, 1, *spatial), false on padding.
        kinds: the kind of annotation that each patch was drawn for. Masks come first.
        rng: this step's random numbers. Torch's own generator is seeded for the step too.
        pseudo_labels: (B, C, *spatial), the previous stage's filtered probabilities, for methods that ask for them.
        features: how many of the image's last channels are a pretrained encoder's.
    """

    image: Tensor
    targets: Targets
    inside: Tensor
    kinds: tuple[Kind, ...]
    rng: np.random.Generator
    pseudo_labels: Tensor | None = None
    features: int = 0

    @property
    def intensities(self) -> Tensor:
        """The scan's own channels."""
        return self.image[:, : self.image.shape[1] - self.features]

    @property
    def num_masks(self) -> int:
        return self.kinds.count(Kind.MASK)
