"""The part of a plan that says which pretrained encoder's features the network takes beside the image."""

import json
import math
from pathlib import Path
from typing import Any, Self

from pydantic import Field, PositiveInt

from monai_semiweak.errors import InputError
from monai_semiweak.networks.encoder import Encoder
from monai_semiweak.pretrained import RELEASES, model_folder
from monai_semiweak.settings import Settings

OPTION, FROM_A_FOLDER = "--encoder", "DINOv2 from a folder"
# The last blocks specialise in the task that they were trained on.
BLOCKS_KEPT = 5 / 6


class Transformer(Settings):
    """The arguments of `VisionTransformer`."""

    width: int = Field(gt=0, le=2048)
    hidden: int = Field(gt=0, le=8192)
    depth: int = Field(gt=0, le=48)
    heads: PositiveInt
    patch: int = Field(gt=0, le=64)
    grid: int = Field(gt=0, le=128)


class Encoding(Settings):
    """
    Attributes:
        name: one of `RELEASES`, or `FROM_A_FOLDER`. The run keeps its own copy of the weights.
        components: how many principal components of the features the network takes.
        tokens: about how many the encoder makes of a slice.
    """

    name: str
    components: int = Field(default=24, gt=0, le=256)
    tokens: int = Field(default=256, gt=0, le=4096)
    transformer: Transformer

    @classmethod
    def of(cls, source: str) -> Self:
        """For a name or a folder. A name's files are downloaded if need be."""
        path = model_folder(source, OPTION) / "config.json"
        try:
            config = json.loads(path.read_bytes())
            if config["model_type"] != "dinov2" or config.get("use_swiglu_ffn"):
                raise ValueError
            transformer = _transformer(config)
        except (KeyError, TypeError, ValueError):
            raise InputError(f"{OPTION} takes DINOv2 small, base or large, which {path} does not describe") from None
        known = source in RELEASES and not Path(source).is_dir()
        fields = {"name": source if known else FROM_A_FOLDER, "transformer": transformer}
        return cls.parse(
            fields | {"components": min(cls.model_fields["components"].default, transformer["width"])}, path
        )

    def arguments(self, in_channels: int) -> dict[str, Any]:
        """Those of `Encoder`."""
        return {
            "in_channels": in_channels,
            "components": self.components,
            "tokens": self.tokens,
            **vars(self.transformer),
        }

    def build(self, in_channels: int) -> Encoder:
        return Encoder(**self.arguments(in_channels))

    def operations(self, in_channels: int) -> float:
        """Multiplications and additions for one slice."""
        size = self.transformer
        a_token = 8 * size.width**2 + 4 * size.width * (size.hidden + self.tokens)
        return a_token * self.tokens * size.depth * math.ceil(in_channels / 3)


def _transformer(config: dict[str, Any]) -> dict[str, int]:
    return {
        "width": config["hidden_size"],
        "hidden": int(config["hidden_size"] * config["mlp_ratio"]),
        "depth": math.ceil(BLOCKS_KEPT * config["num_hidden_layers"]),
        "heads": config["num_attention_heads"],
        "patch": config["patch_size"],
        "grid": config["image_size"] // config["patch_size"],
    }
