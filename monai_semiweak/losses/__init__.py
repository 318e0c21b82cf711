"""MONAI loss modules, each usable alone in 2D and 3D."""

from monai_semiweak.losses.box_projection import BoxProjectionLoss
from monai_semiweak.losses.candidate import CandidateLoss
from monai_semiweak.losses.con2r import Con2RLoss
from monai_semiweak.losses.consistency import ConsistencyLoss
from monai_semiweak.losses.deep_supervision import MultiLabelDeepSupervisionLoss
from monai_semiweak.losses.dsp import DSPLoss
from monai_semiweak.losses.iic import IICLoss
from monai_semiweak.losses.image_label import ImageLabelLoss
from monai_semiweak.losses.mean_taught import MeanTaughtLoss
from monai_semiweak.losses.point_distance import PointDistanceLoss
from monai_semiweak.losses.pseudo_label import PseudoLabelLoss, filtered_probabilities

__all__ = [
    "BoxProjectionLoss",
    "CandidateLoss",
    "Con2RLoss",
    "ConsistencyLoss",
    "DSPLoss",
    "IICLoss",
    "ImageLabelLoss",
    "MeanTaughtLoss",
    "MultiLabelDeepSupervisionLoss",
    "PointDistanceLoss",
    "PseudoLabelLoss",
    "filtered_probabilities",
]
