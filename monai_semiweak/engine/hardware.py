"""Choosing a device, and getting the most out of it."""

import ctypes
import platform
from contextlib import suppress
from functools import cache

import numpy as np
import torch

from monai_semiweak.engine.precision import Module, channels_last
from monai_semiweak.errors import InputError
from monai_semiweak.networks.cpu.tuning import tune

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4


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
