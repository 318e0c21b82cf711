"""Training, loading and sharing bundles. Stored bundles' configs call these names, so none may be removed."""

from monai_semiweak.bundle.choices import Choices
from monai_semiweak.bundle.configured_model import ConfiguredModel, ReadScand
from monai_semiweak.bundle.experiment import Experiment
from monai_semiweak.bundle.export import export_bundle
from monai_semiweak.bundle.finished import model_of, require_run, scans_to_segment, score_run
from monai_semiweak.bundle.guard import guard, running_bundle
from monai_semiweak.bundle.preparation import prepare
from monai_semiweak.bundle.protocol import Protocol
from monai_semiweak.bundle.retraining import retrain
from monai_semiweak.bundle.training import train
from monai_semiweak.engine.hardware import choose_device
from monai_semiweak.engine.inference.frozen_network import freeze
from monai_semiweak.engine.inference.loading import load_model
from monai_semiweak.engine.inference.prediction import FolderPredictor, predict, scans_for
from monai_semiweak.engine.inference.transforms import Preprocessd, RemoveStraysd, RestoreLabelsd, VolumeInferer
from monai_semiweak.engine.weights import load_weights

__all__ = [
    "Choices",
    "ConfiguredModel",
    "Experiment",
    "FolderPredictor",
    "Preprocessd",
    "Protocol",
    "ReadScand",
    "RemoveStraysd",
    "RestoreLabelsd",
    "VolumeInferer",
    "choose_device",
    "export_bundle",
    "freeze",
    "guard",
    "load_model",
    "load_weights",
    "model_of",
    "predict",
    "prepare",
    "require_run",
    "retrain",
    "running_bundle",
    "scans_for",
    "scans_to_segment",
    "score_run",
    "train",
]
