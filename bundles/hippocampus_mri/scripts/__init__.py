"""Copied from monai_semiweak by `semiweak export`, under the Apache License 2.0."""

from scripts.bundle.guard import guard
from scripts.bundle.guard import require_plan
from scripts.bundle.standalone import SaveLabelsd
from scripts.bundle.standalone import list_scans
from scripts.bundle.standalone import require_scans
from scripts.engine.inference.frozen_network import freeze
from scripts.engine.inference.transforms import Preprocessd
from scripts.engine.inference.transforms import RemoveStraysd
from scripts.engine.inference.transforms import RestoreLabelsd
from scripts.engine.inference.transforms import VolumeInferer
from scripts.engine.weights import load_weights
from scripts.networks.light_unet import LightUNet
