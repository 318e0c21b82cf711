"""Partial annotation from a dense label map: some slices stay, and the rest is ignored (thesis, section 5.3.2)."""

from collections.abc import Hashable, Sequence

import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import MapTransform, Transform
from torch import Tensor

from monai_semiweak.errors import InputError
from monai_semiweak.transforms.wrapping import Sample, Seeded, SeededTwin, holding, plain, with_meta_of


class KeepSlices(Transform):
    """Set a label map, (1, *spatial), to `ignore_value` outside the slices at `indices` along a spatial `axis`."""

    def __init__(self, indices: Sequence[int], *, ignore_value: int, axis: int = -1) -> None:
        self.indices, self.ignore_value, self.axis = list(indices), ignore_value, axis

    def __call__(self, label: NdarrayOrTensor) -> Tensor:
        labels = holding(plain(label), self.ignore_value)
        slices = _slices(labels, self.axis)
        if not all(0 <= index < len(slices) for index in self.indices):
            raise InputError(f"axis {self.axis} has slices 0 to {len(slices) - 1}, but {self.indices} were asked for")
        kept = torch.full_like(labels, self.ignore_value)
        _slices(kept, self.axis)[self.indices] = slices[self.indices]
        return with_meta_of(label, kept)


class RandKeepSlices(Seeded):
    """`KeepSlices` with `count` slices drawn anew at each call, or all there are if they are fewer.

    Slices that show a structure come first, unless `foreground` is false. Unannotated slices are never drawn.
    """

    def __init__(self, count: int, *, ignore_value: int, axis: int = -1, foreground: bool = True) -> None:
        super().__init__()
        if count < 0:
            raise InputError(f"count must be 0 or more, not {count}")
        self.count, self.ignore_value, self.axis, self.foreground = count, ignore_value, axis, foreground

    def choose(self, label: NdarrayOrTensor, randomize: bool = True) -> list[int]:
        slices = _slices(holding(plain(label), self.ignore_value), self.axis).flatten(1)
        annotated = slices != self.ignore_value
        order = self.generator(randomize).permutation(annotated.any(1).nonzero()[:, 0].tolist()).tolist()
        if self.foreground:
            empty = (~(annotated & (slices != 0)).any(1)).tolist()
            order.sort(key=empty.__getitem__)
        return sorted(order[: self.count])

    def __call__(self, label: NdarrayOrTensor, randomize: bool = True, source: NdarrayOrTensor | None = None) -> Tensor:
        """The slices are chosen in `source`, if one is given."""
        indices = self.choose(label if source is None else source, randomize)
        return KeepSlices(indices, ignore_value=self.ignore_value, axis=self.axis)(label)


class KeepSlicesd(MapTransform):
    """Dictionary twin of `KeepSlices`."""

    def __init__(
        self,
        keys: KeysCollection,
        indices: Sequence[int],
        *,
        ignore_value: int,
        axis: int = -1,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform = KeepSlices(indices, ignore_value=ignore_value, axis=axis)

    def __call__(self, data: Sample) -> dict:
        return {**data, **{key: self.transform(data[key]) for key in self.key_iterator(data)}}


class RandKeepSlicesd(SeededTwin):
    """Dictionary twin of `RandKeepSlices`. The first of `keys` chooses the slices for all."""

    def __init__(
        self,
        keys: KeysCollection,
        count: int,
        *,
        ignore_value: int,
        axis: int = -1,
        foreground: bool = True,
        allow_missing_keys: bool = False,
    ) -> None:
        transform = RandKeepSlices(count, ignore_value=ignore_value, axis=axis, foreground=foreground)
        super().__init__(keys, transform, allow_missing_keys)

    def outputs(self, key: Hashable, data: Sample) -> dict:
        return {key: self.transform(data[key], randomize=False, source=data[self.first_key(dict(data))])}


def _slices(labels: Tensor, axis: int) -> Tensor:
    """A view with the slices first."""
    dims = labels.ndim - 1
    if not -dims <= axis < dims:
        raise InputError(f"a {dims}D label map has no axis {axis}; the channel is not counted")
    return labels.movedim(axis % dims + 1, 0)
