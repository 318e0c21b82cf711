from torch import Tensor

from monai_semiweak.annotations import Kind
from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.methods.method import Method


class Supervised(Method):
    """Learns from masks, annotated slices and scribbles alone: the lower bound of every table in the thesis."""

    kinds = frozenset({Kind.MASK})
    warm_start = False

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return self.supervise(self.network(batch.image), batch)
