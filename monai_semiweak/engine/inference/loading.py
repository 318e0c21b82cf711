"""Opening a bundle as data. Nothing in it is evaluated."""

from pathlib import Path

import torch
from torch import nn

from monai_semiweak.engine.inference.model import Model
from monai_semiweak.engine.inference.review.training_scans import TrainingScans
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.run_folder import RunFolder
from monai_semiweak.engine.weights import load_weights
from monai_semiweak.errors import InputError
from monai_semiweak.networks import Encoder
from monai_semiweak.shipped import pretrained_bundles


def find_bundle(bundle: Path) -> Path:
    """The folder itself, or else the pretrained model of that name."""
    return bundle if RunFolder(bundle).plan.is_file() else pretrained_bundles().get(str(bundle), bundle)


def load_plan(bundle: Path | str) -> Plan:
    folder = RunFolder(Path(bundle))
    if Path(bundle).suffix.lower() == ".zip" and Path(bundle).is_file():
        raise InputError(f"{bundle} is an archive. Unzip it, and give the folder that it holds")
    if not folder.plan.is_file():
        raise InputError(f"{bundle} is not a trained bundle: it has no configs/plan.json. `semiweak train` makes one")
    return Plan.load(folder.plan)


def load_network(bundle: Path | str, network: nn.Module | None = None) -> nn.Module:
    return load_weights(network or load_plan(bundle).build_network(), RunFolder(Path(bundle)).weights)


def load_encoder(bundle: Path | str) -> Encoder | None:
    plan = load_plan(bundle)
    return (
        load_weights(plan.encoder.build(len(plan.channels)), RunFolder(Path(bundle)).encoder) if plan.encoder else None
    )


def load_model(bundle: Path | str, device: torch.device | str | None = None, network: nn.Module | None = None) -> Model:
    """`bundle` is a folder, or else the name of a pretrained model that comes with the package."""
    bundle = find_bundle(Path(bundle))
    return Model(
        load_plan(bundle), load_network(bundle, network), device, TrainingScans.load(bundle), load_encoder(bundle)
    )
