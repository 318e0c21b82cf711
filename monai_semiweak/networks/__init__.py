"""Networks and heads, usable alone."""

from monai_semiweak.networks.adapter import with_prototypes
from monai_semiweak.networks.encoder import Encoder
from monai_semiweak.networks.heads import PrototypeHead, make_head
from monai_semiweak.networks.light_unet import LightUNet
from monai_semiweak.networks.segmenter import Segmenter
from monai_semiweak.networks.thesis_unet import ThesisUNet2D, ThesisUNet3D
from monai_semiweak.networks.training_heads import ClassificationHead, DeepHeads, EmbeddingHead
from monai_semiweak.networks.with_embeddings import WithEmbeddings

__all__ = [
    "ClassificationHead",
    "DeepHeads",
    "EmbeddingHead",
    "Encoder",
    "LightUNet",
    "PrototypeHead",
    "Segmenter",
    "ThesisUNet2D",
    "ThesisUNet3D",
    "WithEmbeddings",
    "make_head",
    "with_prototypes",
]
