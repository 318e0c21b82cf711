"""MONAI transforms that derive weak annotation from a label map of shape (1, *spatial), in 2D or 3D.

The map holds classes 0 to `num_classes` - 1; any other value is unannotated. Class 0 is the background.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.data import MetaTensor
from monai.transforms import MapTransform, Transform
from monai.utils import convert_to_dst_type, convert_to_numpy
from torch import Tensor

from monai_semiweak.annotations import derive


class _FromMask(Transform):
    def __init__(self, num_classes: int, *, include_background: bool = False) -> None:
        self.num_classes = num_classes
        self.classes = range(0 if include_background else 1, num_classes)

    @staticmethod
    def _labels(mask: NdarrayOrTensor) -> np.ndarray:
        if mask.ndim not in (3, 4) or len(mask) != 1:
            raise ValueError(f"expected a label map of shape (1, H, W) or (1, H, W, D), got {tuple(mask.shape)}")
        labels = convert_to_numpy(mask[0])
        return np.rint(labels) if labels.dtype.kind == "f" else labels

    @staticmethod
    def _with_classes(found: list[tuple[int, tuple[int, ...]]], width: int) -> tuple[Tensor, Tensor]:
        places = torch.tensor([place for _, place in found], dtype=torch.float32).reshape(-1, width)
        return places, torch.tensor([label for label, _ in found], dtype=torch.long)


class MaskToBoxes(_FromMask):
    """Each connected component's box, (N, 4) or (N, 6) in MONAI's standard corner mode, and its class, (N,)."""

    def __call__(self, mask: NdarrayOrTensor) -> tuple[Tensor, Tensor]:
        labels = self._labels(mask)
        found = [(label, box.start + box.stop) for label, box in derive.boxes(labels, self.classes)]
        return self._with_classes(found, 2 * labels.ndim)


class MaskToPoints(_FromMask):
    """Each connected component's medoid, (N, 2) or (N, 3) voxel indices, and its class, (N,).

    Distances follow a MetaTensor's spacing.
    """

    def __call__(self, mask: NdarrayOrTensor) -> tuple[Tensor, Tensor]:
        labels = self._labels(mask)
        spacing = convert_to_numpy(mask.pixdim)[: labels.ndim] if isinstance(mask, MetaTensor) else 1.0
        return self._with_classes(derive.points(labels, self.classes, spacing), labels.ndim)


class MaskToImageLabels(_FromMask):
    """1 for each class that is present and 0 for the others: (C - 1,), or (C,) with the background."""

    def __call__(self, mask: NdarrayOrTensor) -> Tensor:
        present = derive.image_labels(self._labels(mask), self.classes)
        return torch.tensor([label in present for label in self.classes], dtype=torch.float32)


class MaskToScribbles(_FromMask):
    """A map like the input, with strokes in each class and `num_classes` elsewhere. See `derive.scribbles`."""

    def __init__(self, num_classes: int, *, include_background: bool = True, margin: int = 5, axis: int = -1) -> None:
        super().__init__(num_classes, include_background=include_background)
        self.margin, self.axis = margin, axis

    def __call__(self, mask: NdarrayOrTensor) -> NdarrayOrTensor:
        labels = self._labels(mask)
        strokes = derive.scribbles(labels, self.classes, self.num_classes, margin=self.margin, axis=self.axis)
        return convert_to_dst_type(strokes[None], mask, dtype=strokes.dtype)[0]


class _FromMaskd(MapTransform):
    """Keeps each mask, and adds what is derived from it under its key and a postfix. Options are the array form's."""

    transform: type[_FromMask]
    postfixes: tuple[str, ...]

    def __init__(
        self, keys: KeysCollection, num_classes: int, *, allow_missing_keys: bool = False, **options: Any
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.derive = self.transform(num_classes, **options)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(data):
            derived = self.derive(data[key])
            for postfix, value in zip(self.postfixes, derived if isinstance(derived, tuple) else (derived,)):
                result[f"{key}_{postfix}"] = value
        return result


class MaskToBoxesd(_FromMaskd):
    """Adds `KEY_boxes` and `KEY_box_classes`."""

    transform, postfixes = MaskToBoxes, ("boxes", "box_classes")


class MaskToPointsd(_FromMaskd):
    """Adds `KEY_points` and `KEY_point_classes`."""

    transform, postfixes = MaskToPoints, ("points", "point_classes")


class MaskToImageLabelsd(_FromMaskd):
    """Adds `KEY_present`."""

    transform, postfixes = MaskToImageLabels, ("present",)


class MaskToScribblesd(_FromMaskd):
    """Adds `KEY_scribbles`."""

    transform, postfixes = MaskToScribbles, ("scribbles",)
