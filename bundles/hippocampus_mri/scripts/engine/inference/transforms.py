"""A model's way from a scan to its own grid and back, as MONAI's components for a bundle's config."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import MetaTensor, to_affine_nd
from monai.inferers import Inferer
from monai.transforms import MapTransform
from monai.utils import ImageMetaKey, TraceKeys

from scripts.data.patches.preprocessing import Normalisation, Preprocessing
from scripts.data.scan import Scan
from scripts.engine.inference.components import stray_pieces
from scripts.engine.inference.encoding import with_features
from scripts.engine.inference.sliding_window import SlidingWindow
from scripts.errors import InputError
from scripts.networks.encoder import Encoder


class Preprocessd(MapTransform):
    """Orients, resamples and normalises images, (channels, *spatial), into (channels, D, H, W). A picture has D = 1.

    Args:
        normalisation: for each channel, the fields of a `Normalisation`.
        volumes_only: whether to refuse a single slice, as a 3D model must.
        encoder: one whose features are added as further channels.
        geometry: the other fields of `Preprocessing`.
    """

    def __init__(
        self,
        keys: KeysCollection,
        normalisation: Sequence[Mapping[str, Any]],
        volumes_only: bool = False,
        encoder: Encoder | None = None,
        **geometry: Any,
    ) -> None:
        super().__init__(keys)
        preprocessing = Preprocessing(tuple(Normalisation(**one) for one in normalisation), **geometry)
        self.preprocessing = with_features(preprocessing, encoder)
        self.volumes_only = volumes_only

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return dict(data) | {key: self._preprocessed(data[key]) for key in self.keys}

    def _preprocessed(self, image: MetaTensor) -> MetaTensor:
        voxels, name = image.as_tensor().numpy(force=True), image.meta.get(ImageMetaKey.FILENAME_OR_OBJ, "the scan")
        affine = to_affine_nd(3, image.affine.numpy())
        scan = Scan(voxels[..., None] if voxels.ndim == 3 else voxels, affine, Path(name))
        if self.volumes_only and 1 in scan.shape:
            raise InputError(f"{name} is a single slice, but this model segments volumes")
        if not np.isfinite(voxels).all():
            raise InputError(f"{name} has NaN or infinite voxels. Replace them with the value of its background")
        values, grid = self.preprocessing(scan)
        # In the image's history, since that is what MONAI's batches carry along unchanged.
        way_back = {"grid": grid, "affine": image.affine}
        step = {
            TraceKeys.CLASS_NAME: "Preprocessd",
            TraceKeys.ORIG_SIZE: voxels.shape[1:],
            TraceKeys.EXTRA_INFO: way_back,
        }
        meta = image.meta | {"affine": torch.from_numpy(affine @ grid.to_scan)}
        return MetaTensor(values.float(), meta=meta, applied_operations=[*image.applied_operations, step])


class VolumeInferer(SlidingWindow, Inferer):
    """`SlidingWindow` as one of MONAI's inferers."""


class RestoreLabelsd(MapTransform):
    """From probabilities or logits to the likeliest class, (1, *spatial), on the grid that `Preprocessd` found.

    This is `Invertd` and an arg max, a slab at a time, so a large scan's probabilities are never held whole.
    """

    def __init__(self, keys: KeysCollection, orig_key: str = "image") -> None:
        super().__init__(keys)
        self.orig_key = orig_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        step = preprocessing_of(data[self.orig_key])
        grid, affine = step[TraceKeys.EXTRA_INFO]["grid"], step[TraceKeys.EXTRA_INFO]["affine"]
        result = dict(data)
        for key in self.keys:
            if tuple(data[key].shape[1:]) != grid.shape:
                raise InputError(f"the inferer gave the shape {tuple(data[key].shape)} for an image of {grid.shape}")
            labels = grid.labels(data[key].as_subclass(torch.Tensor).cpu()).reshape(1, *step[TraceKeys.ORIG_SIZE])
            result[key] = MetaTensor(labels.copy(), meta=data[self.orig_key].meta | {"affine": affine})
        return result


class RemoveStraysd(MapTransform):
    """In label maps, (1, *spatial), the stray components of `classes` become background."""

    def __init__(self, keys: KeysCollection, classes: Collection[int]) -> None:
        super().__init__(keys)
        self.classes = classes

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            result[key] = result[key] * torch.from_numpy(~stray_pieces(result[key][0].numpy(), self.classes))
        return result


def preprocessing_of(image: MetaTensor) -> dict[str, Any]:
    """What `Preprocessd` noted in the image's history. Nothing else may have moved the image."""
    steps = [step for step in image.applied_operations if step.get(TraceKeys.DO_TRANSFORM, True)]
    if (names := [step[TraceKeys.CLASS_NAME] for step in steps]) != ["Preprocessd"]:
        raise InputError(
            f"the labels cannot be moved back onto the scan after {', '.join(names) or 'this preprocessing'}. "
            "Keep one Preprocessd, and set the orientation and spacing there"
        )
    return steps[0]
