"""Segment Anything 2 (Ravi et al. 2024): a picture is encoded once, and each prompt on it is then quick."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from monai_semiweak.annotations import Region
from monai_semiweak.errors import InputError
from monai_semiweak.pretrained import model_folder

OPTION = "--prompt-model"
# Half of the side that it was trained at, for a fifth of the work.
SIDE = 512
MEAN, SPREAD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])


class Encoded(NamedTuple):
    """A picture's feature maps from fine to coarse, and its own height and width."""

    maps: list[Tensor]
    shape: tuple[int, ...]


class Prompt(NamedTuple):
    """One structure: a box around it, pixels in it, and pixels that are not. A pixel is (row, column)."""

    box: Region | None = None
    inside: Sequence[Sequence[int]] = ()
    outside: Sequence[Sequence[int]] = ()


class PromptModel:
    def __init__(self, source: str | Path, device: torch.device | str = "cpu") -> None:
        """`source` is a name or a folder. Raises `Unavailable` if its weights are out of reach."""
        self.device = torch.device(device)
        self.network = _load(model_folder(source, OPTION)).to(self.device).eval()

    @torch.no_grad()
    def encode(self, picture: Tensor) -> Encoded:
        """`picture` is (3, height, width), from 0 to 1."""
        square = F.interpolate(picture[None].to(self.device), (SIDE, SIDE), mode="bilinear", antialias=True)
        pixels = (square - MEAN.to(square)[:, None, None]) / SPREAD.to(square)[:, None, None]
        return Encoded(self.network.get_image_embeddings(pixels), tuple(picture.shape[1:]))

    @torch.no_grad()
    def masks(self, encoded: Encoded, prompt: Prompt) -> tuple[Tensor, Tensor]:
        """Three masks' logits, at the picture's size but at most `SIDE`, and the IoU that the model expects of each."""
        scale = SIDE / torch.tensor(encoded.shape)

        def placed(positions: Tensor) -> Tensor:
            return (positions * scale - 0.5).flip(-1).to(self.device)

        given = {}
        if pixels := [*prompt.inside, *prompt.outside]:
            given["input_points"] = placed(torch.tensor(pixels) + 0.5)[None, None]
            labels = [1] * len(prompt.inside) + [0] * len(prompt.outside)
            given["input_labels"] = torch.tensor([[labels]], device=self.device)
        if prompt.box:
            given["input_boxes"] = placed(torch.tensor([prompt.box.start, prompt.box.stop])).view(1, 1, 4)
        found = self.network(image_embeddings=encoded.maps, multimask_output=True, **given)
        logits = F.interpolate(
            found.pred_masks[0], [min(size, SIDE) for size in encoded.shape], mode="bilinear", antialias=True
        )
        return logits[0].cpu(), found.iou_scores[0, 0].cpu()


def _load(folder: Path) -> Any:
    from safetensors import SafetensorError
    from safetensors.torch import load_file
    from transformers import Sam2Config, Sam2Model

    try:
        stored = json.loads((folder / "config.json").read_bytes())
        parts = {name: stored[name] for name in ("vision_config", "prompt_encoder_config", "mask_decoder_config")}
        parts["prompt_encoder_config"]["image_size"] = SIDE
        parts["vision_config"]["backbone_feature_sizes"] = [[SIDE // step] * 2 for step in (4, 8, 16)]
        with torch.device("meta"):
            network = Sam2Model(Sam2Config(**parts))
        # The published weights hold the parts for video too.
        weights = load_file(folder / "model.safetensors")
        network.load_state_dict({name: weights[name].float() for name in network.state_dict()}, assign=True)
    except (KeyError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{folder} holds no whole SAM 2 model, which {OPTION} needs. Copy its files again") from error
    return network
