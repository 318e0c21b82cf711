"""OCT flattening (thesis, section 4.3.3): columns move by whole voxels until the retina's lower edge is level.

`depth_axis` counts spatial axes only, and depth must grow from the vitreous to the choroid. The flattened array is
deeper than the original by the largest shift, so no voxel is lost and `unshift_columns` is exact.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import InvertibleTransform
from monai.utils import TraceKeys
from torch import Tensor

from monai_semiweak.annotations import Annotation, Presence, Region
from monai_semiweak.errors import InputError
from monai_semiweak.transforms.retina import lower_edge
from monai_semiweak.transforms.wrapping import InvertibleTwin, holding, plain, with_meta_of

SMALLEST_BSCAN = 16


def find_shifts(image: np.ndarray, depth_axis: int, scan_axis: int | None = None) -> np.ndarray:
    """How far down each column must move: integers from 0, in the image's shape without `depth_axis`.

    Args:
        image: a B-scan or a volume, with no channel axis.
        scan_axis: the axis along which a volume's B-scans are stacked. By default it is the shorter of the two axes
            that are not depth, and the later one if they are equal.
    """
    if image.ndim not in (2, 3) or depth_axis not in range(image.ndim):
        raise InputError(f"depth_axis {depth_axis} is not an axis of a B-scan or volume of shape {image.shape}")
    if image.ndim == 2:
        return find_shifts(image[..., None], depth_axis, 2)[..., 0]
    across = [axis for axis in range(3) if axis != depth_axis]
    scan_axis = min(reversed(across), key=image.shape.__getitem__) if scan_axis is None else scan_axis
    if scan_axis not in across:
        raise InputError(f"scan_axis must be {across[0]} or {across[1]}, not {scan_axis}")
    bscans = np.moveaxis(image, (scan_axis, depth_axis), (0, 2))
    if min(bscans.shape[1:]) < SMALLEST_BSCAN:
        raise InputError(f"B-scans of {bscans.shape[1:]} voxels are too small to flatten; check depth_axis")
    if not np.isfinite(image).all():
        raise InputError("the OCT image holds NaN or infinite values; replace them before flattening")
    edge = lower_edge(bscans).clip(0, bscans.shape[2] - 1)
    shifts = np.nan_to_num(np.nanmax(edge, initial=0) - edge).round().astype(np.int64)
    return shifts if scan_axis == across[0] else shifts.T


def shift_columns(array: np.ndarray, shifts: np.ndarray, depth_axis: int, fill: float) -> np.ndarray:
    """Move the columns of `array`, (..., *spatial), down by `shifts`. For labels, `fill` is the ignore value."""
    axis = _depth_from_end(array, shifts, depth_axis)
    columns = np.moveaxis(array, axis, -1)
    depth = columns.shape[-1]
    flat = np.full((*columns.shape[:-1], depth + shifts.max()), fill, array.dtype)
    for shift in np.unique(shifts):
        flat[..., shifts == shift, shift : shift + depth] = columns[..., shifts == shift, :]
    return np.ascontiguousarray(np.moveaxis(flat, -1, axis))


def unshift_columns(array: np.ndarray, shifts: np.ndarray, depth_axis: int) -> np.ndarray:
    """Return a flattened image, label map or prediction, (..., *spatial), to the scan as it was acquired."""
    axis = _depth_from_end(array, shifts, depth_axis)
    flat = np.moveaxis(array, axis, -1)
    depth = flat.shape[-1] - shifts.max()
    columns = np.empty((*flat.shape[:-1], depth), array.dtype)
    for shift in np.unique(shifts):
        columns[..., shifts == shift, :] = flat[..., shifts == shift, shift : shift + depth]
    return np.ascontiguousarray(np.moveaxis(columns, -1, axis))


def flatten_annotation(annotation: Annotation, shifts: np.ndarray, depth_axis: int) -> Annotation:
    """The annotation of the flattened scan. A box grows to hold all its columns, so its rows are no longer tight."""
    across = [axis for axis in range(shifts.ndim + 1) if axis != depth_axis]

    def moved(presence: Presence) -> Presence:
        own = shifts[presence.region.along(across).key]
        start, stop = list(presence.region.start), list(presence.region.stop)
        start[depth_axis] += int(own.min())
        stop[depth_axis] += int(own.max())
        tight = tuple(axis for axis in presence.tight_axes if axis != depth_axis or own.min() == own.max())
        return replace(presence, region=Region(tuple(start), tuple(stop)), tight_axes=tight)

    index = shift_columns(annotation.index, shifts, depth_axis, annotation.num_classes)
    return Annotation(index, annotation.table, tuple(map(moved, annotation.presences)))


def _depth_from_end(array: np.ndarray, shifts: np.ndarray, depth_axis: int) -> int:
    spatial = array.shape[-shifts.ndim - 1 :]
    if spatial[:depth_axis] + spatial[depth_axis + 1 :] != shifts.shape:
        raise InputError(f"an array of shape {array.shape} does not have the {shifts.shape} columns of the OCT image")
    return depth_axis - shifts.ndim - 1


class FlattenRetina(InvertibleTransform):
    """Flatten a B-scan or volume, (channels, *spatial). New voxels take the image's lowest value.

    The affine is left as it was: it is true again after `inverse`. See `find_shifts` for the axes.
    """

    def __init__(self, depth_axis: int, scan_axis: int | None = None) -> None:
        self.depth_axis, self.scan_axis = depth_axis, scan_axis

    def __call__(self, img: NdarrayOrTensor) -> Tensor:
        return self.apply(img, self.plan(img))

    def plan(self, img: NdarrayOrTensor) -> np.ndarray:
        """The shifts."""
        return find_shifts(plain(img).float().mean(0).numpy(force=True), self.depth_axis, self.scan_axis)

    def apply(self, img: NdarrayOrTensor, shifts: np.ndarray, ignore_value: int | None = None) -> Tensor:
        """Move an image, or a label map with this ignore value, by shifts that were found before."""
        values = (plain(img) if ignore_value is None else holding(plain(img), ignore_value)).numpy(force=True)
        fill = values.min() if ignore_value is None else ignore_value
        flat = with_meta_of(img, shift_columns(values, shifts, self.depth_axis, fill))
        self.push_transform(flat, orig_size=img.shape[1:], extra_info={"shifts": torch.as_tensor(shifts)})
        return flat

    def inverse(self, data: Tensor) -> Tensor:
        shifts = np.asarray(self.get_most_recent_transform(data)[TraceKeys.EXTRA_INFO]["shifts"])
        restored = with_meta_of(data, unshift_columns(plain(data).numpy(force=True), shifts, self.depth_axis))
        self.pop_transform(restored)
        return restored


class FlattenRetinad(InvertibleTwin):
    """Dictionary twin of `FlattenRetina`. The first of `keys` gives the shifts for all.

    The label maps in `label_keys` move with the images, and their new voxels take the option `ignore_value`.
    """

    def __init__(
        self,
        keys: KeysCollection,
        depth_axis: int,
        scan_axis: int | None = None,
        *,
        label_keys: KeysCollection,
        **options: Any,
    ) -> None:
        super().__init__(keys, FlattenRetina(depth_axis, scan_axis), label_keys, **options)
