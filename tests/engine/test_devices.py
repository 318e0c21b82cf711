"""No accelerator is at hand, so these show only what is asked of one."""

from unittest.mock import MagicMock

import pytest
import torch

from monai_semiweak.engine.hardware import choose_device
from monai_semiweak.engine.precision import autocast, precision
from monai_semiweak.errors import InputError
from monai_semiweak.uploading import upload

MPS = torch.device("mps")


@pytest.fixture
def machine_with(monkeypatch):
    def pretend(kind, count):
        monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: kind and torch.device(kind))
        monkeypatch.setattr(torch.accelerator, "device_count", lambda: count)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: kind == "cuda")

    return pretend


@pytest.mark.parametrize(
    "kind, count, default, taken, refused",
    [
        (None, 0, "cpu", "cpu", ("mps", "cuda", "meta")),
        ("mps", 1, "cpu", "mps", ("mps:1", "cuda")),
        ("cuda", 2, "cuda", "cuda:1", ("cuda:2", "mps")),
    ],
)
def test_only_the_machines_own_accelerator_is_taken(machine_with, kind, count, default, taken, refused):
    machine_with(kind, count)
    assert (choose_device(), choose_device(taken)) == (torch.device(default), torch.device(taken))
    for name in refused:
        with pytest.raises(InputError, match=f"no device {name}; use cpu"):
            choose_device(name)


def test_a_mac_computes_in_float32_whatever_its_processor_can(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)
    with autocast(MPS):
        assert precision(MPS) is torch.float32 and not torch.is_autocast_enabled("mps")


@pytest.mark.parametrize("device, non_blocking", [("cuda:1", True), (MPS, False)])
def test_an_upload_to_a_mac_is_waited_for(device, non_blocking):
    upload(tensor := MagicMock(), device)
    tensor.to.assert_called_once_with(device, non_blocking=non_blocking)
