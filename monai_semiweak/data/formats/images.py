"""Reading a scan from the files of its channels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from monai_semiweak.data.formats import files
from monai_semiweak.data.formats.alignment import align_channel
from monai_semiweak.data.formats.dtypes import LUMA, compact
from monai_semiweak.data.formats.folders import is_picture, is_stack
from monai_semiweak.data.formats.grids import with_spacing
from monai_semiweak.data.formats.grouping import channel_prefix
from monai_semiweak.data.formats.guards import check_size, reading
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

_MODULES = {
    "nifti": (*files.NIFTI, *files.ANALYZE, *files.MGH),
    "itk": (*files.ITK, *files.GIPL),
    "pictures": files.PICTURES,
    "dicom": files.DICOM,
}


def read_scan(
    paths: Sequence[Path],
    *,
    channels: int | None = None,
    spacing: Sequence[float] | None = None,
    frame: int | None = None,
    by_index: bool | None = None,
) -> Scan:
    """The channels of all `paths`, in order, on the grid of the first. A path may be a DICOM series' folder.

    Args:
        channels: how many are expected. A grey picture then gives one or three, whether it was saved as grey or RGB.
        spacing: in millimetres along i, j and perhaps k, for files with no geometry. With it, a path may be a folder
            of numbered pictures, which are the slices of one volume.
        frame: the one time point to take from each file's fourth axis, counted from 0.
        by_index: the layout pairs files of equal shape voxel by voxel, as nnU-Net does. None refuses where it matters.
    """
    if not paths:
        raise InputError("A scan needs at least one image file.")
    first, *others = scans = [_read_image(Path(path), spacing, frame) for path in paths]
    if all(channel.min() == channel.max() for scan in scans for channel in scan.voxels):
        raise InputError(
            f"{first.source} is constant: every voxel is {first.voxels.flat[0]:g}. Export it again or leave it out."
        )
    if not others:
        return with_channels(first, channels)
    if channels == len(scans):
        first, *others = scans = [with_channels(scan, 1) for scan in scans]
    check_size(Path(paths[0]), (sum(len(scan.voxels) for scan in scans), *first.shape))
    voxels = np.concatenate([first.voxels, *(align_channel(scan, first, by_index=by_index) for scan in others)])
    return replace(first, voxels=compact(voxels), fourth_axis="channels")


def format_module(path: Path) -> ModuleType:
    """The module that has `read`, `count_channels` and perhaps `write` for this path. Each loads only when needed."""
    name = next((name for name, endings in _MODULES.items() if files.ending(path) in endings), None)
    if is_stack(path):
        name = "stacks"
    elif files.is_tiff(path):
        name = "tiff"
    elif files.ending(path) in files.ANALYZE and files.is_dicom_slice(path):
        name = "dicom"
    if name is None and not (path.is_dir() or files.is_dicom_slice(path)):
        raise InputError(f"{path} is of no known image format. Use a DICOM folder or {', '.join(files.ENDINGS)}.")
    return import_module(f"{__package__}.{name or 'dicom'}")


def read_file(path: Path) -> Scan:
    """One file or DICOM folder, whatever its voxels hold."""
    with reading(path):
        scan = format_module(path).read(path)
    if scan.voxels.dtype.kind not in "biuf":
        raise InputError(f"{path} holds {scan.voxels.dtype} voxels. Save real numbers, such as their magnitude.")
    if not np.isfinite(scan.affine).all() or np.linalg.matrix_rank(scan.affine[:3, :3]) < 3:
        raise InputError(f"{path} has a spacing or orientation that is zero or not a number. Mend its header.")
    return replace(scan, voxels=compact(scan.voxels), source=path)


def one_frame(scan: Scan, frame: int) -> Scan:
    """One time point of a file's fourth axis."""
    if not 0 <= frame < len(scan.voxels):
        raise InputError(f"{scan.source} has no frame {frame}, but {len(scan.voxels)} frame(s), counted from 0.")
    return replace(scan, voxels=scan.voxels[frame : frame + 1].copy(order="K"))


def frames_of(scan: Scan, channels: int) -> list[Scan]:
    """What a model with so many channels segments, one at a time: the frames of a cine, or else the scan."""
    cine = channels == 1 < len(scan.voxels) and scan.fourth_axis == "frames"
    return [replace(scan, voxels=frame[None]) for frame in scan.voxels] if cine else [scan]


def is_grey(scan: Scan) -> bool:
    """Whether a scan is grey but saved as colours. JPEG tints it a little, and devices burn in coloured text."""
    if scan.fourth_axis != "colours":
        return False
    red, green, blue = scan.voxels
    high, low = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    faint = (float(high.max()) - float(low.min())) / 32
    return bool(np.count_nonzero(high - low > faint) <= 0.1 * np.count_nonzero(high > float(low.min()) + faint))


def with_channels(scan: Scan, channels: int | None) -> Scan:
    """A grey picture with one channel or three, as a model takes it. Any other scan stays as it is."""
    if channels == 1 and is_grey(scan):
        grey = np.tensordot(LUMA, scan.voxels, 1)[None]
        grey = grey if scan.voxels.dtype.kind == "f" else np.rint(grey).astype(scan.voxels.dtype)
        return replace(scan, voxels=grey, fourth_axis="channels")
    if channels == 3 and len(scan.voxels) == 1 and _may_be_colours(scan):
        return replace(scan, voxels=scan.voxels.repeat(3, 0), fourth_axis="colours")
    return scan


def _may_be_colours(scan: Scan) -> bool:
    """Not where its neighbours have a file for each channel: then two of its own are missing."""
    if scan.source is None or scan.shape[2] > 1 or not is_picture(scan.source):
        return False
    prefix = channel_prefix(scan.source)
    seconds = scan.source.parent.glob("*_0001.*") if prefix else ()
    return all(channel_prefix(file) == prefix for file in seconds)


def _read_image(path: Path, spacing: Sequence[float] | None, frame: int | None) -> Scan:
    if spacing is None and is_stack(path):
        raise InputError(f"{path} is a folder of pictures. To read them as the slices of one volume, give its spacing.")
    scan = read_file(path)
    if spacing is not None:
        scan = with_spacing(scan, spacing)
    if frame is not None:
        scan = one_frame(scan, frame)
    if not np.isfinite([scan.voxels.min(), scan.voxels.max()]).all():
        count = np.count_nonzero(~np.isfinite(scan.voxels))
        raise InputError(
            f"{path} has {count:,} NaN or infinite voxel(s). Replace them, say with the background's value."
        )
    return scan
