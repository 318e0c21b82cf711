"""The number format and memory layout that are fastest on a device."""

import torch
from torch import nn


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has instructions for it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def precision(device: torch.device) -> torch.dtype:
    """Accelerators other than CUDA's get float32, until less has been tried on them."""
    if has_bfloat16(device):
        return torch.bfloat16
    return torch.float16 if device.type == "cuda" else torch.float32


def autocast(device: torch.device) -> torch.autocast:
    dtype = precision(device)
    return torch.autocast(device.type, None if dtype is torch.float32 else dtype, enabled=dtype is not torch.float32)


def channels_last[Module: nn.Module](module: Module, device: torch.device) -> Module:
    """Move a module to the device, with its convolutions' weights channels-last where that is known to be faster."""
    for parameter in module.to(device).parameters():
        if parameter.ndim in (4, 5) and device.type in ("cpu", "cuda"):
            layout = torch.channels_last if parameter.ndim == 4 else torch.channels_last_3d
            parameter.data = parameter.data.to(memory_format=layout)
    return module
