"""Ways to run a network that keep batch norm's running statistics true to clean images."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from monai_semiweak.data.patches.batch import Batch


@contextmanager
def predicting(network: nn.Module) -> Iterator[None]:
    """Run as at test time: no gradients, and running statistics, which a few patches' own would distort."""
    training = network.training
    network.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        network.train(training)


@contextmanager
def untracked(network: nn.Module) -> Iterator[None]:
    """Train on a strong view: normalise by its own statistics, and leave the running ones alone."""
    norms = [layer for layer in network.modules() if isinstance(layer, _BatchNorm) and layer.track_running_stats]
    for norm in norms:
        norm.track_running_stats = False
    try:
        yield
    finally:
        for norm in norms:
            norm.track_running_stats = True


def weak_pass(network: nn.Module, batch: Batch) -> tuple[Tensor, Tensor]:
    """Logits of at least the patches drawn for masks, with gradients, and of all patches, without."""
    # One patch gives batch norm poor statistics, and one small volume gets a CPU's slowest kernels.
    together = batch.num_masks == 1 and any(isinstance(layer, _BatchNorm) for layer in network.modules())
    logits = network(batch.image if together else batch.image[: batch.num_masks])
    if len(logits) == len(batch.image):
        return logits, logits.detach()
    with predicting(network):
        return logits, torch.cat([logits, network(batch.image[batch.num_masks :])])
