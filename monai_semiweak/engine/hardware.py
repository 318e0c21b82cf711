"""The device, and the precision and memory layout that are fastest on it."""

import ctypes
import platform
from contextlib import suppress
from functools import cache
from typing import TypeVar

import numpy as np
import torch
from torch import nn

from monai_semiweak.errors import InputError

Module = TypeVar("Module", bound=nn.Module)
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4


def choose_device(name: str | torch.device | None = None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        raise InputError(f"unknown device {name!r}; use cpu, cuda or cuda:N") from None
    if device.type != "cpu" and (device.type != "cuda" or (device.index or 0) >= torch.cuda.device_count()):
        raise InputError(f"this machine has no device {name}; use cpu")
    return device


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has instructions for it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


def precision(device: torch.device) -> torch.dtype:
    if has_bfloat16(device):
        return torch.bfloat16
    return torch.float16 if device.type == "cuda" else torch.float32


def autocast(device: torch.device) -> torch.autocast:
    dtype = precision(device)
    return torch.autocast(device.type, None if dtype is torch.float32 else dtype, enabled=dtype is not torch.float32)


def place(module: Module, device: torch.device) -> Module:
    """Move a module to the device, with its convolutions' weights channels-last."""
    for parameter in module.to(device).parameters():
        if parameter.ndim in (4, 5):
            layout = torch.channels_last if parameter.ndim == 4 else torch.channels_last_3d
            parameter.data = parameter.data.to(memory_format=layout)
    return module


@cache
def keep_freed_memory() -> None:
    """Have glibc reuse up to 1 GB of freed tensors, which it would else hand back and fault in again at each step.

    This holds for the whole process, so it is for training and commands to call, never an import.
    """
    if platform.system() == "Linux" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)
        # NumPy asks Linux for huge pages under a large array. This one is never touched, and leaves the heap marked.
        libc.mallopt(M_MMAP_MAX, 0)
        with suppress(MemoryError):
            np.empty(2**30 - 2**24, np.uint8)
        libc.mallopt(M_MMAP_MAX, 2**16)
