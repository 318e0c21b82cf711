"""Spatial MONAI transforms that are safe on sparse label maps: marks survive, and padding is unannotated.

An array transform that is given an `ignore_value` takes its input for a label map, (1, *spatial). Without one it
takes it for an image. A dictionary twin moves the images in `keys` and the label maps in `label_keys` together.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.data import MetaTensor
from monai.transforms import InvertibleTransform
from monai.utils import TraceKeys, ensure_tuple_rep
from torch import Tensor
from torch.nn import functional as F

from monai_semiweak.annotations import Annotation, Region
from monai_semiweak.augmentation.spatial import Geometry, Warp, random_linear, view_matrix
from monai_semiweak.errors import InputError
from monai_semiweak.transforms.wrapping import (
    InvertibleTwin,
    LabelledTwin,
    Sample,
    Seeded,
    SeededTwin,
    holding,
    plain,
    with_meta_of,
)

Size = Sequence[int] | int


class _Regrid(InvertibleTransform):
    """A change of grid that is fixed by the new shape. Subclasses go both ways between two shapes."""

    def __init__(self, ignore_value: int | None) -> None:
        self.ignore_value = ignore_value

    def plan(self, data: NdarrayOrTensor) -> tuple[int, ...]:
        """The new shape."""
        raise NotImplementedError

    def _forward(self, values: Tensor, shape: tuple[int, ...], ignore_value: int | None) -> Tensor:
        raise NotImplementedError

    def _backward(self, values: Tensor, shape: tuple[int, ...], mode: str) -> Tensor:
        raise NotImplementedError

    def _matrix(self, old: Sequence[int], new: Sequence[int]) -> np.ndarray:
        """From the new grid's voxel indices to the old one's."""
        raise NotImplementedError

    def __call__(self, data: NdarrayOrTensor) -> Tensor:
        return self.apply(data, self.plan(data), self.ignore_value)

    def apply(self, data: NdarrayOrTensor, shape: tuple[int, ...], ignore_value: int | None) -> Tensor:
        old = tuple(data.shape[1:])
        result = with_meta_of(data, self._forward(plain(data), shape, ignore_value), self._matrix(old, shape))
        # Invertd looks for `mode`, and sets it to nearest unless it is told that the prediction is not a label map.
        self.push_transform(result, orig_size=old, extra_info={"mode": "linear" if ignore_value is None else "nearest"})
        return result

    def inverse(self, data: Tensor) -> Tensor:
        record = self.get_most_recent_transform(data)
        old = tuple(map(int, record[TraceKeys.ORIG_SIZE]))
        values = self._backward(plain(data), old, record[TraceKeys.EXTRA_INFO]["mode"])
        restored = with_meta_of(data, values, np.linalg.inv(self._matrix(old, data.shape[1:])))
        self.pop_transform(restored)
        return restored


class SparseResize(_Regrid):
    """The same field of view in `spatial_size` voxels; -1 keeps an axis as it is.

    A coarser voxel of a label map takes a mark from anywhere in its footprint, so no annotated slice is stepped over.
    """

    def __init__(self, spatial_size: Size, *, ignore_value: int | None = None) -> None:
        super().__init__(ignore_value)
        self.spatial_size = spatial_size

    def plan(self, data: NdarrayOrTensor) -> tuple[int, ...]:
        return _size_for(data, self.spatial_size)

    def _forward(self, values: Tensor, shape: tuple[int, ...], ignore_value: int | None) -> Tensor:
        if ignore_value is None:
            return self._backward(values, shape, "linear")
        annotation, stored = _as_annotation(values, ignore_value)
        return stored[torch.as_tensor(annotation.resize(shape).index.astype(np.int64))][None]

    def _backward(self, values: Tensor, shape: tuple[int, ...], mode: str) -> Tensor:
        if mode == "nearest":
            return F.interpolate(values[None].float(), shape, mode="nearest-exact")[0].to(values.dtype)
        return F.interpolate(values[None].float(), shape, mode="bilinear" if len(shape) == 2 else "trilinear")[0]

    def _matrix(self, old: Sequence[int], new: Sequence[int]) -> np.ndarray:
        scale = np.divide(old, new)
        return _axis_aligned(scale, (scale - 1) / 2)


class SparseSpacing(SparseResize):
    """`SparseResize` to the whole number of voxels that comes closest to `pixdim`; -1 keeps an axis as it is."""

    def __init__(self, pixdim: Sequence[float] | float, *, ignore_value: int | None = None) -> None:
        super().__init__(-1, ignore_value=ignore_value)
        self.pixdim = pixdim

    def plan(self, data: NdarrayOrTensor) -> tuple[int, ...]:
        if not isinstance(data, MetaTensor):
            raise InputError("SparseSpacing needs a MetaTensor, whose affine gives the spacing; use LoadImage")
        spacing, wanted = _spacing(data), np.array(ensure_tuple_rep(self.pixdim, data.ndim - 1))
        return tuple(
            np.rint(spacing / np.where(wanted > 0, wanted, spacing) * data.shape[1:]).clip(1).astype(int).tolist()
        )


class SparsePad(_Regrid):
    """Pad on all sides to at least `spatial_size`: an image with zeros, and a label map with its ignore value."""

    def __init__(self, spatial_size: Size, *, ignore_value: int | None = None) -> None:
        super().__init__(ignore_value)
        self.spatial_size = spatial_size

    def plan(self, data: NdarrayOrTensor) -> tuple[int, ...]:
        return tuple(map(max, _size_for(data, self.spatial_size), data.shape[1:]))

    def _forward(self, values: Tensor, shape: tuple[int, ...], ignore_value: int | None) -> Tensor:
        values = values if ignore_value is None else holding(values, ignore_value)
        padded = values.new_full((len(values), *shape), ignore_value or 0)
        self._backward(padded, values.shape[1:], "nearest").copy_(values)
        return padded

    def _backward(self, values: Tensor, shape: tuple[int, ...], mode: str) -> Tensor:
        start = np.subtract(values.shape[1:], shape) // 2
        return values[(slice(None), *Region(tuple(start), tuple(start + shape)).key)]

    def _matrix(self, old: Sequence[int], new: Sequence[int]) -> np.ndarray:
        return _axis_aligned(np.ones(len(old)), -(np.subtract(new, old) // 2))


class RandSparseAffine(Seeded):
    """A random patch that holds annotation, and may be rotated, scaled and mirrored. By default it is a plain crop.

    Args:
        spatial_size: the patch's; -1 takes an axis whole. What lies outside the image is zero, and unannotated.
        on_annotation: the share of patches that are sure to hold a mark. Each annotated class is as likely.
        geometry: the fields of `Geometry`.
    """

    def __init__(
        self, spatial_size: Size = -1, *, ignore_value: int | None = None, on_annotation: float = 1.0, **geometry: Any
    ) -> None:
        super().__init__(on_annotation)
        self.spatial_size, self.ignore_value, self.geometry = spatial_size, ignore_value, Geometry(**geometry)

    def plan(self, data: NdarrayOrTensor, marks: Annotation | None, randomize: bool = True) -> np.ndarray:
        """The matrix from the patch's voxel indices to those of `data`."""
        rng = self.generator(randomize)
        size, shape = np.array(_size_for(data, self.spatial_size)), np.array(data.shape[1:])
        linear = random_linear(self.geometry, _spacing(data).tolist(), rng)
        # Centres at which an upright patch needs no more padding than it must.
        slack = (shape - size).clip(0) / 2
        low, high = (shape - 1) / 2 - slack, (shape - 1) / 2 + slack
        if marks is None or not marks.num_classes or not self._do_transform:
            return view_matrix(linear, rng.uniform(low - 0.5, high + 0.5).clip(low, high), size.tolist())
        mark = rng.choice(np.argwhere(marks.index == rng.integers(marks.num_classes)))
        centre = mark + linear @ (rng.uniform(-0.5, 0.5, len(size)) * (size - 1))
        matrix = view_matrix(linear, centre.clip(low, high), size.tolist())
        landed = np.linalg.solve(matrix, [*mark, 1])[:-1]
        matrix[:-1, -1] += linear @ (landed - landed.clip(0, size - 1))
        return matrix

    def apply(self, data: NdarrayOrTensor, matrix: np.ndarray, ignore_value: int | None) -> Tensor:
        values = plain(data)
        warp = Warp([matrix], [values.shape[1:]], _size_for(data, self.spatial_size))
        if ignore_value is None:
            return with_meta_of(data, warp.images([values.float().numpy(force=True)])[0], matrix)
        annotation, stored = _as_annotation(values, ignore_value)
        return with_meta_of(data, stored[warp.index([annotation])[0]], matrix)

    def __call__(self, data: NdarrayOrTensor, randomize: bool = True) -> Tensor:
        marks = None if self.ignore_value is None else _as_annotation(plain(data), self.ignore_value)[0]
        return self.apply(data, self.plan(data, marks, randomize), self.ignore_value)


class SparseResized(InvertibleTwin):
    """Dictionary twin of `SparseResize`."""

    def __init__(self, keys: KeysCollection, spatial_size: Size, *, label_keys: KeysCollection, **options: Any) -> None:
        super().__init__(keys, SparseResize(spatial_size), label_keys, **options)


class SparseSpacingd(InvertibleTwin):
    """Dictionary twin of `SparseSpacing`. The first of `keys` gives the spacing for all."""

    def __init__(
        self, keys: KeysCollection, pixdim: Sequence[float] | float, *, label_keys: KeysCollection, **options: Any
    ) -> None:
        super().__init__(keys, SparseSpacing(pixdim), label_keys, **options)


class SparsePadd(InvertibleTwin):
    """Dictionary twin of `SparsePad`."""

    def __init__(self, keys: KeysCollection, spatial_size: Size, *, label_keys: KeysCollection, **options: Any) -> None:
        super().__init__(keys, SparsePad(spatial_size), label_keys, **options)


class RandSparseAffined(LabelledTwin, SeededTwin):
    """Dictionary twin of `RandSparseAffine`. The first of `label_keys` that a sample has says where the marks are."""

    def __init__(
        self,
        keys: KeysCollection,
        spatial_size: Size = -1,
        *,
        label_keys: KeysCollection,
        ignore_value: int | None = None,
        allow_missing_keys: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(keys, RandSparseAffine(spatial_size, **options), label_keys, ignore_value, allow_missing_keys)

    def plan(self, data: Sample, first: Hashable) -> np.ndarray:
        marks = (_as_annotation(plain(data[key]), value)[0] for key, value in self.ignore_values.items() if key in data)
        return self.transform.plan(data[first], next(marks, None))


def _as_annotation(labels: Tensor, ignore_value: int) -> tuple[Annotation, Tensor]:
    """A label map with any values as an annotation, and the value that each row of its table stands for."""
    if len(labels) != 1:
        raise InputError(
            f"a label map has one channel, not {len(labels)}; make it one-hot after the spatial transforms"
        )
    labels = holding(labels[0].cpu(), ignore_value)
    values = (labels.round() if labels.is_floating_point() else labels).numpy()
    classes = np.setdiff1d(values, ignore_value)
    index = np.where(values == ignore_value, len(classes), np.searchsorted(classes, values))
    stored = torch.as_tensor(np.array([*classes, ignore_value]).astype(values.dtype))
    return Annotation.from_labels(index, len(classes)), stored


def _size_for(data: NdarrayOrTensor, size: Size) -> tuple[int, ...]:
    shape = plain(data).shape[1:]
    if np.size(size) not in (1, len(shape)):
        raise InputError(f"spatial_size {size} does not fit an image of {tuple(shape)} voxels")
    return tuple(np.where(np.greater(size, 0), size, shape).tolist())


def _spacing(data: NdarrayOrTensor) -> np.ndarray:
    dims = data.ndim - 1
    return np.linalg.norm(data.affine.numpy()[:-1, :dims], axis=0) if isinstance(data, MetaTensor) else np.ones(dims)


def _axis_aligned(scale: np.ndarray, offset: np.ndarray) -> np.ndarray:
    matrix = np.diag([*scale, 1.0])
    matrix[:-1, -1] = offset
    return matrix
