import math
import time

import torch

from monai_semiweak.engine.hardware import place
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.precision import autocast


def forecast_hours(plan: Plan, device: torch.device) -> float:
    """Roughly how long a budget in steps takes, from timing the network on a patch small enough to cost nothing."""
    small = plan.sampling.patch if device.type == "cuda" else tuple(min(size, 32) for size in plan.sampling.patch)
    network, image = place(plan.build_network(), device), torch.zeros(1, plan.input_shape[0], *small, device=device)
    for _ in range(2):
        start = time.monotonic()
        with autocast(device):
            network(image).mean().backward()
        next(network.parameters()).sum().item()  # Waits for the device.
    seconds = (time.monotonic() - start) * plan.sampling.batch_size * math.prod(plan.sampling.patch) / math.prod(small)
    passes = sum(stage.share * (1 if stage.method == "supervised" else 2) for stage in plan.stages)
    return seconds * passes / sum(stage.share for stage in plan.stages) * (plan.budget.steps or 0) / 3600
