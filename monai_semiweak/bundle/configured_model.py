"""A model that predicts by the steps of a run's `inference.json`."""

from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Compose, MapTransform
from monai.utils import ImageMetaKey, MetaKeys, TraceKeys, ensure_tuple
from torch import nn

from monai_semiweak.data.formats import read_scan
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine.inference.loading import load_network, load_plan
from monai_semiweak.engine.inference.model import Model, Prediction
from monai_semiweak.engine.inference.review.training_scans import TrainingScans
from monai_semiweak.engine.inference.transforms import preprocessing_of
from monai_semiweak.errors import InputError


class ReadScand(MapTransform):
    """`LoadImaged` for every format that semiweak reads. It takes a path, one for each channel, or a `Scan`."""

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return dict(data) | {key: self._image(data[key]) for key in self.keys}

    def _image(self, given: Any) -> MetaTensor:
        scan = given if isinstance(given, Scan) else read_scan([Path(path) for path in ensure_tuple(given)])
        meta = {
            ImageMetaKey.FILENAME_OR_OBJ: str(scan.source or "the scan"),
            MetaKeys.ORIGINAL_AFFINE: scan.affine,
            MetaKeys.SPATIAL_SHAPE: np.array(scan.shape),
            MetaKeys.ORIGINAL_CHANNEL_DIM: 0,
        }
        return MetaTensor(torch.from_numpy(scan.voxels.astype(np.float32)), torch.tensor(scan.affine), meta)


class ConfiguredModel(Model):
    """The bundle's weights in `network`. The transforms work on the keys `image` and `pred`."""

    def __init__(
        self,
        bundle: str,
        network: nn.Module,
        preprocessing: Any,
        inferer: Any,
        postprocessing: Any,
        device: torch.device | str | None = None,
    ) -> None:
        super().__init__(load_plan(bundle), load_network(bundle, network), device, TrainingScans.load(bundle))
        self.preprocessing, self.inferer, self.postprocessing = _steps(preprocessing), inferer, _steps(postprocessing)
        if not self.preprocessing or not isinstance(self.preprocessing[0], ReadScand):
            raise InputError("a run's preprocessing starts with ReadScand; `semiweak export` gives one with LoadImaged")
        if not callable(inferer):
            raise InputError(f"the inferer must be one of MONAI's, or like them, not {inferer!r}")

    @torch.no_grad()
    def predict(self, scan: Scan) -> Prediction:
        data = _apply(self.preprocessing, {"image": scan})
        image, grid = data["image"].as_tensor(), preprocessing_of(data["image"])[TraceKeys.EXTRA_INFO]["grid"]
        scores = self.inferer(image[None].to(self.device), self.network)[0]
        labels = _apply(self.postprocessing, data | {"pred": scores})["pred"]
        if tuple(labels.shape) != (1, *scan.shape):
            raise InputError("the postprocessing must end with labels on the scan's own grid, as RestoreLabelsd gives")
        if scores.is_floating_point():  # MONAI's inferers give logits
            scores = scores.softmax(0).mul(255).round().byte().cpu()
        return Prediction(np.asarray(labels[0]).astype(np.min_scalar_type(len(scores))), scores, image, grid)


def _steps(transforms: Any) -> tuple[Callable, ...]:
    return Compose(transforms).flatten().transforms


def _apply(steps: tuple[Callable, ...], data: dict) -> dict:
    # Compose would wrap a bad scan's message in an error of its own.
    for step in steps:
        data = step(data)
    return data
