from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from torch import Tensor, nn


class Segmenter(nn.Module):
    """An encoder, a decoder and a head, kept apart so that methods can reach the feature maps.

    Attributes:
        feature_channels: the width of each map that `decode` returns, coarsest first.
        head: from the last, full-size feature map to logits.
    """

    if TYPE_CHECKING:  # TorchScript refuses this annotation.
        head: nn.Module

    def __init__(self, spatial_dims: int, feature_channels: Sequence[int]) -> None:
        super().__init__()
        self.spatial_dims = spatial_dims
        self.feature_channels = list(feature_channels)

    def encode(self, image: Tensor) -> list[Tensor]:
        """The encoder's maps, finest first."""
        raise NotImplementedError

    def decode(self, encoded: list[Tensor]) -> list[Tensor]:
        """The thesis's f₀ to fₕ: the encoder's last map, then each of the decoder's."""
        raise NotImplementedError

    def features(self, image: Tensor) -> list[Tensor]:
        return self.decode(self.encode(image))

    def forward(self, image: Tensor) -> Tensor:
        return self.head(self.features(image)[-1])

    def with_dropout(self, image: Tensor, drop: Callable[[Tensor], Tensor], passes: int) -> Iterator[Tensor]:
        """The logits of each pass, with `drop` applied to the coarsest feature map and to the last."""
        *skips, coarsest = self.encode(image)
        for _ in range(passes):
            yield self.head(drop(self.decode([*skips, drop(coarsest)])[-1]))

    def bare(self) -> nn.Module:
        """The network whose weights are stored."""
        return self
