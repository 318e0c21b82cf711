"""Training, loading and sharing bundles. Stored bundles' configs call these names, so none may be removed."""

from monai_semiweak.bundle.experiment import Experiment, retrain
from monai_semiweak.bundle.export import export_bundle
from monai_semiweak.bundle.finished import model_of, require_run, scans_to_segment, score_run
from monai_semiweak.bundle.guard import guard, running_bundle
from monai_semiweak.bundle.protocol import Protocol
from monai_semiweak.bundle.training import train
from monai_semiweak.engine.hardware import choose_device
from monai_semiweak.engine.inference.loading import load_model
from monai_semiweak.engine.inference.prediction import FolderPredictor, predict, scans_for

__all__ = [
    "Experiment",
    "FolderPredictor",
    "Protocol",
    "choose_device",
    "export_bundle",
    "guard",
    "load_model",
    "model_of",
    "predict",
    "require_run",
    "retrain",
    "running_bundle",
    "scans_for",
    "scans_to_segment",
    "score_run",
    "train",
]
