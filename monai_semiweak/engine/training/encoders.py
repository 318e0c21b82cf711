"""A run's own copy of its pretrained encoder, with the components of its training scans."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from monai_semiweak.data.dataset import Case
from monai_semiweak.engine.encoder import FROM_A_FOLDER, OPTION, Encoding
from monai_semiweak.engine.inference.encoding import WithFeatures
from monai_semiweak.engine.inference.frozen_network import freeze
from monai_semiweak.engine.plan import Plan
from monai_semiweak.engine.run_folder import RunFolder
from monai_semiweak.engine.training.request import Request
from monai_semiweak.engine.weights import load_tensors, load_weights
from monai_semiweak.errors import InputError
from monai_semiweak.networks.encoder import Encoder
from monai_semiweak.pretrained import model_folder

SLICES_TO_FIT = 24


def encoder_for(
    plan: Plan, cases: Sequence[Case], request: Request, folder: RunFolder, device: torch.device
) -> Encoder | None:
    """Weights that were trained with an encoder keep it as it is. Any other run fits one to its own scans."""
    if not plan.encoder:
        return None
    encoder = plan.encoder.build(len(plan.channels))
    if folder.checkpoint.is_file() or request.init:
        trained = folder if folder.checkpoint.is_file() or not request.init else RunFolder(request.init)
        return freeze(load_weights(encoder, trained.encoder), device)
    earlier = [folder.encoder, *([RunFolder(request.plan.absolute().parents[1]).encoder] if request.plan else [])]
    _load_transformer(encoder, plan.encoder, request.encoder, next(filter(Path.is_file, earlier), None))
    encoder = freeze(encoder, device)
    _fit(WithFeatures(plan.preprocessing, encoder), cases, np.random.default_rng(plan.seed))
    return encoder.half().float()  # as it is stored


def _load_transformer(encoder: Encoder, settings: Encoding, source: str | None, earlier: Path | None) -> None:
    if not (source or earlier) and settings.name == FROM_A_FOLDER:
        raise InputError(f"the plan's encoder came from a folder; give that with {OPTION}, or {OPTION} none")
    path = earlier if earlier and not source else model_folder(source or settings.name, OPTION) / "model.safetensors"
    try:
        if path == earlier:
            stored = load_tensors(path)
            encoder.load_state_dict({name: one for name, one in stored.items() if "." in name}, strict=False)
        else:
            encoder.transformer.load_dinov2(load_file(path))
    except (KeyError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{path} is damaged, or is not the encoder that the plan describes") from error


@torch.no_grad()
def _fit(prepare: WithFeatures, cases: Sequence[Case], rng: np.random.Generator) -> None:
    features, chosen = [], rng.permutation(len(cases))[:SLICES_TO_FIT].tolist()
    for scan, _ in (cases[number].load() for number in chosen):
        slices = prepare.slices(scan, prepare.preprocessing(scan)[1])
        some = slices[rng.permutation(len(slices))[: SLICES_TO_FIT // len(chosen)].tolist()]
        features.append(prepare.encoder.describe(some.to(prepare.encoder.axes)).flatten(0, 2))
    prepare.encoder.fit(torch.cat(features))
