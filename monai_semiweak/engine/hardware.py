"""Choosing a device, and getting the most out of it."""

import torch
from torch import nn

from monai_semiweak.engine.precision import channels_last
from monai_semiweak.errors import InputError
from monai_semiweak.networks.cpu.tuning import tune


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """By default CUDA or the CPU. Any other accelerator must be named, since nothing has been run on one."""
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        raise InputError(f"unknown device {name!r}; use cpu, cuda, cuda:N or mps") from None
    if device.type == "cpu":
        return device
    own = torch.accelerator.current_accelerator(check_available=True)
    if not own or device.type != own.type or (device.index or 0) >= torch.accelerator.device_count():
        raise InputError(f"this machine has no device {name}; use cpu{f' or {own.type}' if own else ''}")
    return device


def planned_as(device: torch.device) -> str:
    """The kind of device that a plan is sized for. An accelerator of unknown speed gets the CPU's plan."""
    return "cuda" if device.type == "cuda" else "cpu"


def place[Module: nn.Module](module: Module, device: torch.device) -> Module:
    """Move a module to the device, and give its convolutions the layout and kernels that train fastest."""
    tune(module)
    return channels_last(module, device)
