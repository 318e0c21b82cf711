"""Opening a bundle as data. Nothing in it is evaluated."""

from pathlib import Path

import torch
from torch import nn

from monai_semiweak.engine.checkpoint import load_tensors
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.run_folder import RunFolder
from monai_semiweak.errors import InputError


def load_plan(bundle: Path | str) -> Plan:
    folder = RunFolder(Path(bundle))
    if Path(bundle).suffix.lower() == ".zip" and Path(bundle).is_file():
        raise InputError(f"{bundle} is an archive. Unzip it, and give the folder that it holds")
    if not folder.plan.is_file():
        raise InputError(f"{bundle} is not a trained bundle: it has no configs/plan.json. `semiweak train` makes one")
    return Plan.load(folder.plan)


def load_network(bundle: Path | str, network: nn.Module | None = None) -> nn.Module:
    plan, weights = load_plan(bundle), RunFolder(Path(bundle)).weights
    if not weights.is_file():
        raise InputError(f"{bundle} has no weights yet. Finish its training with `semiweak train --resume`")
    network = network or plan.build_network()
    try:
        network.load_state_dict(load_tensors(weights))
    except RuntimeError as error:
        raise InputError(f"{weights} does not fit the network in configs/plan.json; was the plan edited?") from error
    return network


def load_model(bundle: Path | str, device: torch.device | str | None = None, network: nn.Module | None = None) -> Model:
    return Model(load_plan(bundle), load_network(bundle, network), device)
