from dataclasses import dataclass
from typing import ClassVar, Literal

from torch import Tensor, nn

from monai_semiweak.annotations import Kind
from monai_semiweak.augmentation.views import Strong
from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.losses.candidate import candidate_losses
from monai_semiweak.losses.probabilities import class_probabilities
from monai_semiweak.networks import Segmenter


@dataclass(frozen=True)
class Setup:
    """What a method needs to know of the plan."""

    num_classes: int
    patch: tuple[int, ...]
    background: bool = True
    dice_weight: float = 1.0
    strong: Strong = Strong()
    class_balance: float = 0.0


class Method(nn.Module):
    """Turns a batch into named, weighted losses, which the trainer adds up. It does no I/O and owns no loop.

    Extra heads, teachers and running averages are submodules and buffers, so `state_dict` holds all that resuming
    needs. A subclass's keyword-only arguments are the `options` of a plan's stage.

    Attributes:
        kinds: the kinds of annotation that batches are drawn for, in equal shares, where the data has them.
        head: the network's own head; see `make_head`.
        warm_start: whether a supervised stage comes first.
        offline_labels: whether batches carry the previous stage's predictions.
        needs_components: whether a loss looks for the masks' connected components, which is work for the CPU.
        remeasures: whether a stage ends by measuring batch norm's statistics anew, on plain patches.
    """

    kinds: ClassVar[frozenset[Kind]] = frozenset(Kind)
    head: ClassVar[Literal["linear", "hidden", "prototypes"]] = "linear"
    warm_start: ClassVar[bool] = True
    offline_labels: ClassVar[bool] = False
    needs_components: ClassVar[bool] = False
    remeasures: ClassVar[bool] = False

    def __init__(self, network: Segmenter, setup: Setup) -> None:
        super().__init__()
        self.network, self.setup = network, setup

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        raise NotImplementedError

    def after_step(self) -> None:
        """Called after each update of the weights, without gradients."""

    @property
    def predictor(self) -> Segmenter:
        """The network that is validated and kept."""
        return self.network

    def supervise(self, logits: Tensor, batch: Batch) -> dict[str, Tensor]:
        """The losses on the patches drawn for their masks. `logits` covers at least those."""
        masks = slice(batch.num_masks)
        return self.annotation_losses(class_probabilities(logits[masks]), batch.targets.candidates[masks])

    def annotation_losses(self, probabilities: Tensor, candidates: Tensor) -> dict[str, Tensor]:
        cross_entropy, dice = candidate_losses(
            probabilities, candidates, include_background=not self.setup.background, balance=self.setup.class_balance
        )
        losses = {"cross_entropy": cross_entropy}
        if self.setup.dice_weight:
            losses["dice"] = self.setup.dice_weight * dice
        return losses
