"""Several processes under `torchrun`. The first decides and writes everything; the others only add their gradients."""

import atexit
import gc
import os
from datetime import timedelta
from typing import Any

import torch
from torch import distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from monai_semiweak.engine.hardware import choose_device
from monai_semiweak.errors import InputError

# The others wait while the first prepares or predicts every case. If one dies, torchrun ends the rest.
PATIENCE = timedelta(days=7)


def join(name: str | torch.device | None) -> torch.device:
    """This process's device. Under `torchrun`, that is a GPU of its own, and the processes find each other."""
    device, several = choose_device(name), int(os.environ.get("WORLD_SIZE", 1)) > 1
    if device.type == "cuda":
        own = int(os.environ.get("LOCAL_RANK", 0)) if several else torch.cuda.current_device()
        device = choose_device(f"cuda:{own if device.index is None else device.index}")
        torch.cuda.set_device(device)
    if several and not dist.is_initialized():
        # Messages go by gloo, so that they never wait for a GPU.
        dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
        atexit.register(_leave)
    return device


def _leave() -> None:
    # An uncollected trainer would keep gloo's threads alive, and one that outlives Python aborts the process.
    gc.unfreeze()  # The command line freezes the collector at exit, and may have come first.
    gc.collect()
    dist.destroy_process_group()


def rank() -> int:
    return dist.get_rank() if processes() > 1 else 0


def processes() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def share(message: Any = None) -> Any:
    """The first process's message, in every process."""
    messages = [message]
    if processes() > 1:
        try:
            dist.broadcast_object_list(messages)
        except RuntimeError as error:
            raise InputError(f"process {rank()} has stopped because another one did; see its message") from error
    return messages[0]


def parallel(method: nn.Module) -> nn.Module:
    """Gradients are averaged. Each step starts from the first process's buffers, which keeps teachers alike."""
    return DistributedDataParallel(method, find_unused_parameters=True) if processes() > 1 else method
