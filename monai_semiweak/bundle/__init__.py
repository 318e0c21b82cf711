"""Training, loading and sharing bundles. Stored bundles' configs call these names, so none may be removed."""

from monai_semiweak.bundle.experiment import retrain, run_experiment
from monai_semiweak.bundle.export import export_bundle
from monai_semiweak.bundle.guard import guard, running_bundle
from monai_semiweak.bundle.loading import load_model
from monai_semiweak.bundle.training import train
from monai_semiweak.engine.hardware import choose_device
from monai_semiweak.engine.prediction import FolderPredictor, scans_for

__all__ = [
    "FolderPredictor",
    "choose_device",
    "export_bundle",
    "guard",
    "load_model",
    "retrain",
    "run_experiment",
    "running_bundle",
    "scans_for",
    "train",
]
