"""Tensors on disk. Reading them runs no code."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from monai_semiweak.atomic import atomic
from monai_semiweak.errors import InputError

Weights = dict[str, Tensor]


def weights_of(network: nn.Module, dtype: torch.dtype | None = None) -> Weights:
    copy = {"device": "cpu", "dtype": dtype, "copy": True, "memory_format": torch.contiguous_format}
    return {name: tensor.to(**copy) for name, tensor in network.state_dict().items()}


def save_tensors(content: dict[str, Any], path: Path) -> None:
    # Through memory, since torch reports a full disk as an obscure RuntimeError.
    buffer = io.BytesIO()
    torch.save(content, buffer)
    with atomic(path) as partial:
        partial.write_bytes(buffer.getbuffer())


def load_tensors(path: Path) -> dict[str, Any]:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(f"{path} is damaged, or holds more than weights; copy it again from its source") from error


def load_weights[Module: nn.Module](network: Module, path: Path | str) -> Module:
    if not Path(path).is_file():
        raise InputError(f"there are no weights yet at {path}. Finish the training with `semiweak train --resume`")
    try:
        network.load_state_dict(load_tensors(Path(path)))
    except RuntimeError as error:
        raise InputError(f"{path} does not fit the network; was configs/plan.json or network_def changed?") from error
    return network
