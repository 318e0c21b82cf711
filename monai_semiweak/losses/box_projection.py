"""The projection loss of BoxInst (Tian et al., CVPR 2021), for classes rather than single objects."""

from dataclasses import replace

import torch
from torch import Tensor

from monai_semiweak.annotations.targets import Targets
from monai_semiweak.losses.implied import all_boxes
from monai_semiweak.losses.loss import Loss


class BoxProjectionLoss(Loss):
    """One minus Dice between a class's projections and its boxes', averaged over the classes.

    The maximum on each line (2D) or plane (3D) of a box should be 1. Where annotation rules the class out, the maximum
    on each line or plane of the image should be 0. A mask's components count as boxes.
    """

    def __init__(self, *, include_background: bool = False) -> None:
        super().__init__()
        self.include_background = include_background

    def forward(self, logits: Tensor, targets: Targets) -> Tensor:
        probabilities = logits.float().softmax(1)
        boxes = all_boxes(targets, self.include_background)
        box = boxes.instance_of_bag
        lines = replace(
            boxes,
            images=boxes.images[box],
            labels=boxes.labels[box],
            kinds=boxes.kinds[box],
            instance_of_bag=torch.arange(len(box), device=box.device),
        )
        maxima = lines.pool(probabilities)
        errors, sizes = (
            maxima.new_zeros(targets.num_classes).index_add(0, lines.labels, values)
            for values in ((1 - maxima) ** 2, 1 + maxima**2)
        )
        stray, axes = probabilities * ~targets.candidates, range(2, logits.ndim)
        leak = sum(stray.amax([other for other in axes if other != axis]).square().sum((0, 2)) for axis in axes)
        return ((errors + leak) / (sizes + leak + 1))[int(not self.include_background) :].mean()
