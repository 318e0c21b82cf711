"""What it takes to present a plain tensor function as a MONAI transform."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np
import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.data import MetaTensor, get_track_meta, to_affine_nd
from monai.transforms import InvertibleTransform, MapTransform, Randomizable, RandomizableTransform
from monai.utils import convert_to_tensor, ensure_tuple
from torch import Tensor

from monai_semiweak.errors import InputError

Sample = Mapping[Hashable, Any]


def plain(data: NdarrayOrTensor) -> Tensor:
    """The values of a channel-first image or label map, without metadata."""
    if data.ndim not in (3, 4):
        raise InputError(f"expected (channels, *spatial) in 2D or 3D, not {tuple(data.shape)}; use EnsureChannelFirst")
    if isinstance(data, MetaTensor) and data.pending_operations:
        raise InputError("this transform cannot follow lazy ones; put ApplyPending before it")
    return convert_to_tensor(data, track_meta=False)


def with_meta_of(original: NdarrayOrTensor, values: NdarrayOrTensor, matrix: np.ndarray | None = None) -> Any:
    """`values` as a MetaTensor with a copy of the original's metadata and history, if MONAI tracks those.

    Where the grid has changed, `matrix` leads from the new voxel indices to the original's.
    """
    values = torch.as_tensor(values, device=original.device if isinstance(original, Tensor) else None)
    if not get_track_meta():
        return values
    result = MetaTensor(values).copy_meta_from(original) if isinstance(original, MetaTensor) else MetaTensor(values)
    if matrix is not None:
        result.affine = result.affine @ torch.as_tensor(to_affine_nd(len(result.affine) - 1, matrix))
    return result


def holding(labels: Tensor, value: float) -> Tensor:
    """`labels` in a type that has room for `value`, so that -1 does not become 255, nor 255 become true."""
    if labels.is_floating_point():
        return labels
    limits = torch.iinfo(labels.dtype) if labels.dtype != torch.bool else None
    return labels if limits and limits.min <= value <= limits.max else labels.long()


class Seeded(RandomizableTransform):
    """A random transform whose whole draw is one seed, so that a call with `randomize=False` repeats it."""

    _seed = 0

    def randomize(self, data: Any = None) -> None:
        super().randomize(None)
        self._seed = int(self.R.randint(2**31))

    def generator(self, randomize: bool) -> np.random.Generator:
        if randomize:
            self.randomize()
        return np.random.default_rng(self._seed)


class SeededTwin(MapTransform, Randomizable):
    """The dictionary twin of a `Seeded` transform. All keys share one draw."""

    def __init__(self, keys: KeysCollection, transform: Seeded, allow_missing_keys: bool) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform: Any = transform

    def set_random_state(self, seed: int | None = None, state: np.random.RandomState | None = None) -> Self:
        self.transform.set_random_state(seed, state)
        return self

    def randomize(self, data: Any = None) -> None:
        self.transform.randomize()

    def __call__(self, data: Sample) -> dict:
        self.randomize()
        results = dict(data)
        for key in self.key_iterator(data):
            results.update(self.outputs(key, data))
        return results

    def outputs(self, key: Hashable, data: Sample) -> dict:
        return {key: self.transform(data[key], randomize=False)}


class LabelledTwin(MapTransform):
    """The dictionary twin of a transform that moves images and label maps together.

    The transform has `plan(image)`, which is called once, and `apply(data, plan, ignore_value)`, called for each key.
    """

    def __init__(
        self,
        keys: KeysCollection,
        transform: Any,
        label_keys: KeysCollection,
        ignore_value: int | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        MapTransform.__init__(self, with_labels(keys, label_keys), allow_missing_keys)
        self.transform, self.ignore_values = transform, {}
        for key in ensure_tuple(label_keys):
            if ignore_value is None:
                raise InputError(f"{type(self).__name__} needs ignore_value: what marks unannotated voxels in {key!r}")
            self.ignore_values[key] = ignore_value

    def plan(self, data: Sample, first: Hashable) -> Any:
        return self.transform.plan(data[first])

    def __call__(self, data: Sample) -> dict:
        shapes = {key: tuple(data[key].shape[1:]) for key in self.key_iterator(data)}
        if len(set(shapes.values())) > 1:
            raise InputError(f"{type(self).__name__} needs its inputs on one grid, but their shapes are {shapes}")
        plan = self.plan(data, next(iter(shapes))) if shapes else None
        return {**data, **{key: self.transform.apply(data[key], plan, self.ignore_values.get(key)) for key in shapes}}


class InvertibleTwin(LabelledTwin, InvertibleTransform):
    def inverse(self, data: Sample) -> dict:
        return {**data, **{key: self.transform.inverse(data[key]) for key in self.key_iterator(data)}}


def with_labels(keys: KeysCollection, label_keys: KeysCollection) -> tuple[Hashable, ...]:
    """Each key once, whether or not `keys` names the label maps too."""
    return tuple(dict.fromkeys(ensure_tuple(keys) + ensure_tuple(label_keys)))
