"""Training methods, one a file, by name."""

from monai_semiweak.methods.box_projection import BoxProjection
from monai_semiweak.methods.classification_branch import ClassificationBranch
from monai_semiweak.methods.con2r import Con2R
from monai_semiweak.methods.dsp import DecoupledSemanticPrototypes
from monai_semiweak.methods.fixmatch import FixMatch
from monai_semiweak.methods.iic import IIC, DeepIIC
from monai_semiweak.methods.mean_taught import MeanTaught
from monai_semiweak.methods.mean_teacher import MeanTeacher
from monai_semiweak.methods.method import Method, Setup
from monai_semiweak.methods.mil import MIL, DeepMIL
from monai_semiweak.methods.mlds import MultiLabelDeepSupervision
from monai_semiweak.methods.online_pseudo_label import OnlinePseudoLabel
from monai_semiweak.methods.perone import Perone
from monai_semiweak.methods.point_branch import EuclideanPoints, GeodesicPoints
from monai_semiweak.methods.pseudo_label import PseudoLabel
from monai_semiweak.methods.self_taught import SelfTaught
from monai_semiweak.methods.self_training import SelfTraining
from monai_semiweak.methods.supervised import Supervised
from monai_semiweak.methods.ua_mean_teacher import UncertaintyAwareMeanTeacher
from monai_semiweak.methods.weakly_supervised import WeaklySupervised
from monai_semiweak.registry import Registry

METHODS = Registry[type[Method]](
    "method",
    {
        "supervised": Supervised,
        "weakly_supervised": WeaklySupervised,
        "self_training": SelfTraining,
        "con2r": Con2R,
        "mlds": MultiLabelDeepSupervision,
        "self_taught": SelfTaught,
        "mean_taught": MeanTaught,
        "dsp": DecoupledSemanticPrototypes,
        "pseudo_label": PseudoLabel,
        "online_pseudo_label": OnlinePseudoLabel,
        "mean_teacher": MeanTeacher,
        "ua_mean_teacher": UncertaintyAwareMeanTeacher,
        "fixmatch": FixMatch,
        "perone": Perone,
        "iic": IIC,
        "deep_iic": DeepIIC,
        "mil": MIL,
        "deep_mil": DeepMIL,
        "classification_branch": ClassificationBranch,
        "box_projection": BoxProjection,
        "euclidean_points": EuclideanPoints,
        "geodesic_points": GeodesicPoints,
    },
)

__all__ = ["METHODS", "Method", "Setup"]
