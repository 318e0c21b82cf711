"""The optimisers that a plan can name, and their schedules."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from monai_semiweak.engine.plan import Optimiser
from monai_semiweak.engine.precision import precision

WARM_UP = 0.03
MOMENTUM = 0.95
# Of the polynomial that draws every singular value towards 1.
LINEAR, CUBIC, QUINTIC = 3.4445, -4.775, 2.0315
ITERATIONS = 4
# The root mean square of a kernel's step, as a share of the learning rate.
STEP_SIZE = 0.35
MIN_WIDTH = 16


class Muon(torch.optim.AdamW):
    """Muon (Jordan et al., 2024) for convolution kernels, and AdamW for the rest. Torch's own takes only matrices.

    A kernel's momentum is orthogonalised, so that rare directions advance as fast as common ones. A short run learns
    about as much as one of AdamW that is several times as long.

    Args:
        adamw_factor: on AdamW's learning rate. It moves a weight by at most that rate a step, which in a short run
            leaves the last layer and the norms too small to lift a rare class above the background.
    """

    def __init__(
        self, weights: Sequence[nn.Parameter], lr: float, weight_decay: float, adamw_factor: float = 1
    ) -> None:
        super().__init__(weights, lr, weight_decay=weight_decay, fused=True)
        self.adamw_factor = adamw_factor

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        """Under a loss scaler, call its `unscale_` first."""
        (group,), overflows = self.param_groups, getattr(self, "found_inf", 0)
        for weight in group["params"]:
            if weight.grad is not None and weight.ndim > 2 and min(weight.shape[:2]) >= MIN_WIDTH:
                state = self.state[weight]
                if not state:  # AdamW looks for a step in every state that it loads.
                    state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
                before = [(one, one.clone()) for one in (weight, state["momentum"]) if torch.is_tensor(overflows)]
                ahead = weight.grad.lerp_(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM).movedim(1, -1)
                update = orthogonalised(ahead.flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.movedim(1, -1).sub_(
                    update.view(ahead.shape), alpha=group["lr"] * STEP_SIZE * max(update.shape) ** 0.5
                )
                # A step that overflowed float16 is undone, since asking whether to skip it would wait for the GPU.
                for new, old in before:
                    new.copy_(old.where(overflows > 0, new))
                weight.grad = None
        rate, decay = group["lr"], group["weight_decay"]
        group.update(lr=rate * self.adamw_factor, weight_decay=decay / self.adamw_factor)
        loss = super().step(closure)
        group.update(lr=rate, weight_decay=decay)
        return loss


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1, by Newton-Schulz iteration."""
    matrix = (matrix * (matrix.square().sum() + 1e-24).rsqrt()).to(precision(matrix.device))
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=CUBIC, alpha=QUINTIC), matrix, beta=LINEAR)
    return matrix


def make_optimizer(weights: Sequence[nn.Parameter], settings: Optimiser, device: torch.device) -> torch.optim.Optimizer:
    rate, decay = settings.learning_rate, settings.weight_decay
    if settings.name == "muon":
        return Muon(weights, rate, decay, settings.adamw_factor)
    # Only a fused optimiser can skip a step that overflowed float16 without waiting for the GPU.
    if settings.name == "sgd":
        return torch.optim.SGD(weights, rate, momentum=0.9, weight_decay=decay, fused=device.type == "cuda")
    return torch.optim.AdamW(weights, rate, weight_decay=decay, fused=True)


def learning_rate(settings: Optimiser, progress: float) -> float:
    factor = {
        "polynomial": min(0.1 + progress / WARM_UP, 1) * (1 - progress) ** 0.9,
        "cosine": (1 + math.cos(math.pi * progress)) / 2,
        "step": 1 if progress < 0.8 else 0.1,
        "constant": 1,
    }[settings.schedule]
    return settings.learning_rate * factor
