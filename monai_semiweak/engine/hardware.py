"""Choosing a device, and getting the most out of it."""

import torch

from monai_semiweak.engine.precision import Module, channels_last
from monai_semiweak.errors import InputError
from monai_semiweak.networks.cpu.tuning import tune


def choose_device(name: str | torch.device | None = None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        raise InputError(f"unknown device {name!r}; use cpu, cuda or cuda:N") from None
    if device.type != "cpu" and (device.type != "cuda" or (device.index or 0) >= torch.cuda.device_count()):
        raise InputError(f"this machine has no device {name}; use cpu")
    return device


def place(module: Module, device: torch.device) -> Module:
    """Move a module to the device, and give its convolutions the layout and kernels that train fastest."""
    tune(module)
    return channels_last(module, device)
