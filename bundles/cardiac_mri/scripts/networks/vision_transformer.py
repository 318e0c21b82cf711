"""DINOv2's vision transformer (Oquab et al., 2024), in torch's own layers, so that a bundle needs nothing more."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class VisionTransformer(nn.Module):
    """From standardised colour pictures to a map of features for each block, with one token for each `patch` square.

    Args:
        grid: how many tokens a side the positions were learned for. They are resized to any other number.
    """

    def __init__(self, width: int, hidden: int, depth: int, heads: int, patch: int, grid: int) -> None:
        super().__init__()
        self.patch = patch
        self.embed = nn.Conv2d(3, width, patch, patch)
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(torch.zeros(1, width, grid, grid))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(width, heads, hidden, 0.0, "gelu", 1e-6, batch_first=True, norm_first=True)
            for _ in range(depth)
        )

    def forward(self, pictures: Tensor) -> list[Tensor]:
        tokens = self.embed(pictures)
        size = tokens.shape[2:]
        tokens = (tokens + F.interpolate(self.positions, size, mode="bicubic")).flatten(2).mT
        tokens, maps = torch.cat([self.class_token.expand(len(tokens), -1, -1), tokens], 1), []
        for block in self.blocks:
            tokens = block(tokens)
            maps.append(tokens[:, 1:].mT.unflatten(2, size))
        return maps

    def load_dinov2(self, stored: dict[str, Tensor]) -> None:
        """From the weights as Hugging Face names them. Each layer scale is folded into the layer before it."""
        positions = stored["embeddings.position_embeddings"]
        weights = {
            "class_token": stored["embeddings.cls_token"] + positions[:, :1],
            "positions": positions[:, 1:].mT.reshape(self.positions.shape),
        }
        for part in "weight", "bias":
            weights[f"embed.{part}"] = stored[f"embeddings.patch_embeddings.projection.{part}"]
            for number in range(len(self.blocks)):
                theirs = {name.removeprefix(f"encoder.layer.{number}."): value for name, value in stored.items()}
                scales = [theirs[f"layer_scale{n}.lambda1"].view(-1, *[1] * (part == "weight")) for n in (1, 2)]
                projections = [theirs[f"attention.attention.{name}.{part}"] for name in ("query", "key", "value")]
                ours = {
                    "self_attn.in_proj_": torch.cat(projections),
                    "self_attn.out_proj.": scales[0] * theirs[f"attention.output.dense.{part}"],
                    "linear1.": theirs[f"mlp.fc1.{part}"],
                    "linear2.": scales[1] * theirs[f"mlp.fc2.{part}"],
                    **{f"norm{n}.": theirs[f"norm{n}.{part}"] for n in (1, 2)},
                }
                weights |= {f"blocks.{number}.{name}{part}": value for name, value in ours.items()}
        self.load_state_dict(weights)
