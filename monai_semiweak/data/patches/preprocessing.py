"""From a scan's own grid to the model's, and back. The model's grid has three axes, and slices lie along the first."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
import torch
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform
from torch import Tensor
from torch.nn import functional as F

from monai_semiweak.data.patches.labelling import neighbours, resized_labels
from monai_semiweak.data.scan import Scan, thick_axis
from monai_semiweak.errors import InputError

if TYPE_CHECKING:
    from monai_semiweak.annotations import Annotation
    from monai_semiweak.data.patches.flattening import Flattening

MAX_MODEL_VOXELS = 2**30
SLAB_VALUES = 2**26

NormalisationKind = Literal["zscore", "nonzero", "fixed", "mixed", "none", "rescale", "rgb"]
# By kind, the channel name with which nnU-Net's layout asks for it.
NAMED_SCALES: dict[NormalisationKind, str] = {"none": "nonorm", "rescale": "rescale_to_0_1", "rgb": "rgb_to_0_1"}
FLOAT16_MAX = 65504


@dataclass(frozen=True)
class Normalisation:
    """`zscore` standardises each image, `nonzero` does so inside a masked image, and `fixed` is for CT.

    `fixed` clips to `window`, and maps it onto -2 to 2. `mixed` is `fixed` for a scan in Hounsfield units, and `zscore`
    for any other. `none` keeps the values, `rescale` maps each image's range onto 0 to 1, and `rgb` divides by 255.
    """

    kind: NormalisationKind = "zscore"
    window: tuple[float, float] = (-1000.0, 1000.0)

    def __post_init__(self) -> None:
        if self.kind not in get_args(NormalisationKind):
            raise ValueError(f"a normalisation is one of {', '.join(get_args(NormalisationKind))}, not {self.kind!r}")

    def __call__(self, channel: np.ndarray) -> Tensor:
        values = torch.from_numpy(np.array(channel, np.float32, order="C"))
        if self.kind == "rescale":
            return values.sub_(values.min()).div_(values.max().clamp(min=1e-8))
        if self.kind in ("none", "rgb"):
            return values.div_(255 if self.kind == "rgb" else 1).clamp_(-FLOAT16_MAX, FLOAT16_MAX)
        if self.kind == "fixed" or (self.kind == "mixed" and in_hounsfield_units(thin_out(values.numpy()))):
            low, high = self.window
            return values.clamp_(low, high).sub_((low + high) / 2).mul_(4 / (high - low))
        sample = thin_out(values.numpy())
        outside = values == 0 if self.kind == "nonzero" and sample.any() else None
        sample = sample if outside is None else sample[sample != 0]
        # A few very bright voxels must not set the scale.
        usual = sample.clip(*np.percentile(sample, [0.5, 99.5]))
        spread = float(usual.std() or sample.std() or 1)
        values.sub_(float(usual.mean())).div_(spread).clamp_(-10, 10)
        return values if outside is None else values.masked_fill_(outside, 0)


@dataclass(frozen=True)
class Preprocessing:
    """
    Attributes:
        normalisation: one for each channel.
        orientation: the anatomical directions of the model's axes.
        thick_axis_first: whether a scan with thick slices keeps them as its slices, however it was angled.
        spacing: in millimetres. An axis with none is not resampled.
        size: a fixed number of voxels instead, as in the thesis.
        flatten_axis: for retinal OCT, the file's axis of depth, along which the retina is flattened before resampling.
    """

    normalisation: tuple[Normalisation, ...]
    orientation: str = "SAR"
    thick_axis_first: bool = False
    spacing: tuple[float | None, float | None, float | None] = (None, None, None)
    size: tuple[int | None, int | None, int | None] = (None, None, None)
    flatten_axis: Literal[0, 1, 2] | None = None

    def __post_init__(self) -> None:
        if sorted("LRPAIS".find(code) // 2 for code in self.orientation) != [0, 1, 2]:
            raise ValueError(f"orientation needs one each of L or R, P or A, and I or S, not {self.orientation!r}")
        if (len(self.spacing), len(self.size)) != (3, 3):
            raise ValueError("spacing and size need three entries each")
        if any(value is not None and value <= 0 for value in (*self.spacing, *self.size)):
            raise ValueError("spacing and size must be positive")

    def grid(self, affine: np.ndarray, shape: tuple[int, ...]) -> Grid:
        moves = ornt_transform(io_orientation(affine), axcodes2ornt(tuple(self.orientation)))
        axes = np.argsort(moves[:, 0]).tolist()
        spacing = np.linalg.norm(affine[:3, :3], axis=0)
        if 1 in shape:
            axes.sort(key=lambda axis: shape[axis] != 1)
        elif self.thick_axis_first:
            axes.sort(key=lambda axis: axis != thick_axis(spacing))
        resized = tuple(
            size or (max(round(shape[axis] * spacing[axis] / target), 1) if target else shape[axis])
            for axis, size, target in zip(axes, self.size, self.spacing)
        )
        flips = tuple(position for position, axis in enumerate(axes) if moves[axis, 1] < 0)
        return Grid(tuple(axes), flips, tuple(shape[axis] for axis in axes), resized)

    def __call__(self, scan: Scan) -> tuple[Tensor, Grid]:
        """The image that the network sees, (channels, *grid.shape), and the way there and back."""
        name = scan.source or "the scan"
        if len(scan.voxels) != len(self.normalisation):
            raise InputError(f"{name}: the model needs {len(self.normalisation)} channels, not {len(scan.voxels)}")
        flattening = None
        if self.flatten_axis is not None:  # Only then does an exported bundle need that code, and SciPy.
            from monai_semiweak.data.patches.flattening import Flattening

            flattening = Flattening.of(scan, self.flatten_axis)
        grid = replace(self.grid(scan.affine, flattening.shape if flattening else scan.shape), flattening=flattening)
        if np.prod(grid.shape, dtype=float) > MAX_MODEL_VOXELS:
            raise InputError(
                f"{name}: at the model's spacing it would have {grid.shape} voxels, more than {MAX_MODEL_VOXELS:,}. "
                f"Check its spacing, {scan.spacing.round(4).tolist()} mm"
            )
        image = torch.empty(len(scan.voxels), *grid.shape, dtype=torch.float16)
        for slot, normalise, channel in zip(image, self.normalisation, scan.voxels):
            if flattening:  # after normalising, so that the padding does not set the scale
                values = torch.from_numpy(grid.orient(flattening.image(normalise(channel).numpy())).copy())
            else:
                values = normalise(grid.orient(channel))
            slot[:] = _resize(values, grid.shape)
        return image, grid


@dataclass(frozen=True)
class Grid:
    """One scan's way onto the model's grid: `flattening`, `axes` reordered, `flips`, then `oriented` to `shape`."""

    axes: tuple[int, ...]
    flips: tuple[int, ...]
    oriented: tuple[int, ...]
    shape: tuple[int, ...]
    flattening: Flattening | None = None

    def orient(self, array: np.ndarray) -> np.ndarray:
        return np.flip(array.transpose(self.axes), self.flips)

    @property
    def to_scan(self) -> np.ndarray:
        """The affine from the model's voxels to the scan's, flattening aside."""
        matrix = np.diag([0.0, 0, 0, 1])
        for position, (axis, old, new) in enumerate(zip(self.axes, self.oriented, self.shape)):
            step = (-old if position in self.flips else old) / new
            matrix[axis, [position, 3]] = step, (old - 1 - step * (new - 1)) / 2
        return matrix

    def annotation(self, annotation: Annotation) -> Annotation:
        if self.flattening:
            annotation = self.flattening.annotation(annotation)
        return annotation.transpose(self.axes).flip(self.flips).resize(self.shape)

    def labels(self, probabilities: Tensor) -> np.ndarray:
        """The likeliest class on the scan's own grid, from (C, *shape)."""
        return self._restored(resized_labels(probabilities, self.oriented))

    def probabilities(self, probabilities: Tensor) -> np.ndarray:
        """(C, *shape) on the scan's own grid, in 255ths as they came."""
        levels = np.empty((len(probabilities), *self.oriented), np.uint8)
        for slices, slab in self._resized(probabilities):
            levels[:, slices] = slab.round().numpy()
        return np.stack([self._restored(channel) for channel in levels])

    def _resized(self, probabilities: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """At the size `oriented`, a slab at a time to bound the memory."""
        depth, *plane = self.oriented
        below, above, share = map(torch.from_numpy, neighbours(self.shape[0], depth))
        step = max(SLAB_VALUES // (len(probabilities) * max(math.prod(plane), math.prod(self.shape[1:]))), 1)
        for start in range(0, depth, step):
            at = slice(start, start + step)
            slab = probabilities[:, below[at]]
            if depth != self.shape[0]:
                slab = torch.lerp(slab.float(), probabilities[:, above[at]].float(), share[at, None, None])
            if tuple(plane) != self.shape[1:]:
                slab = F.interpolate(slab.float(), plane, mode="bilinear")
            yield at, slab

    def _restored(self, array: np.ndarray) -> np.ndarray:
        array = np.flip(array, self.flips).transpose(np.argsort(self.axes).tolist())
        return self.flattening.undo(array) if self.flattening else array


def in_hounsfield_units(sample: np.ndarray) -> bool:
    """Fat, lung and air are well below zero on CT, where other modalities have no values."""
    return bool(np.mean(sample < -30) > 0.005)


def thin_out(array: np.ndarray, limit: int = 200_000) -> np.ndarray:
    """About `limit` of an array's values, evenly spread."""
    step = int(np.ceil((array.size / limit) ** (1 / max(sum(size > 1 for size in array.shape), 1))))
    return array[(slice(None, None, step),) * array.ndim].flatten()


def _resize(channel: Tensor, shape: tuple[int, ...]) -> Tensor:
    # Averaging where an axis shrinks by much keeps noise from aliasing.
    averaged = tuple(new if old >= 1.5 * new else old for old, new in zip(channel.shape, shape))
    for size, mode in ((averaged, "area"), (shape, "trilinear")):
        if channel.shape != size:
            channel = F.interpolate(channel[None, None], size, mode=mode)[0, 0]
    return channel
