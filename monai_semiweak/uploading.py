import torch
from torch import Tensor


def upload(tensor: Tensor, device: torch.device | str) -> Tensor:
    """The tensor on the device, without waiting for the device's other work where that is safe.

    A Mac's GPU may read the source after it has been freed: https://github.com/pytorch/pytorch/issues/189690.
    """
    return tensor.to(device, non_blocking=torch.device(device).type != "mps")
