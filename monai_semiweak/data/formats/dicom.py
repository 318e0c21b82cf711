"""A DICOM series in a folder, or a single DICOM file.

ITK's own series reader passes over damaged files and spreads uneven slices evenly, so the slices are stacked here.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from monai_semiweak.data.formats.dicom_frames import DicomFile, Frame
from monai_semiweak.data.formats.files import is_dicom_slice
from monai_semiweak.data.formats.guards import check_size
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

_UNEVEN = 0.1  # of the distance between slices; positions are often rounded
_SAME_POSITION = 1e-3  # mm
_TILT = 0.05  # pixels by which a stack may lean over its whole height, as a rounding error
_SAMPLE = 9  # files that tell whether a series is tilted


def count_channels(path: Path) -> int:
    return len(DicomFile(_slice_files(path)[0]).read().voxels)


def read(path: Path) -> Scan:
    files = _one_series(path)
    if len(files) == 1 and not files[0].enhanced:
        return files[0].read()
    frames = [frame for file in files for frame in file.frames]
    check_size(path, (*files[0].size[:2], len(frames), files[0].tags.get("SamplesPerPixel", 1)))
    order, affine = _stack_geometry(path, frames)
    # Each slice has its own rescaling, and so may have its own type.
    pages = [page for file in files for page in file.read().voxels.T]
    if len(order) > 1 < pages[0].shape[-1]:
        raise InputError(f"{path} has both colours and time points. Keep one time point in a folder.")
    voxels = np.stack([pages[n] for n in order.flat]).T
    if len(order) > 1:
        voxels = np.moveaxis(voxels.reshape(*voxels.shape[1:3], *order.shape[::-1], order="F"), -1, 0)
    kind: Any = "frames" if len(order) > 1 else "colours" if len(voxels) == 3 else "channels"
    return Scan(voxels, affine, path, kind, _placements(affine))


def source_images(path: Path) -> tuple[list[Any], np.ndarray]:
    """The files' headers, and for each of their frames, in order, its slice of the scan."""
    files = _one_series(path)
    order, _ = _stack_geometry(path, [frame for file in files for frame in file.frames])
    return [file.tags for file in files], np.argsort(order[0])


def is_tilted(path: Path) -> bool:
    """Whether the slices of a series lean, as under a tilted gantry. A few of its files tell."""
    paths = _slice_files(path)
    some = paths[:: max(len(paths) // _SAMPLE, 1)]
    affines = np.array([frame.affine for file in map(DicomFile, some) for frame in file.frames])
    shifts = (affines[:, :3, 3] - affines[0, :3, 3]) @ np.linalg.pinv(affines[0, :3, :2]).T
    return bool(np.abs(shifts).max() > _TILT)


def _slice_files(path: Path) -> list[Path]:
    files = sorted(filter(is_dicom_slice, path.iterdir() if path.is_dir() else [path]))
    if not files:
        raise InputError(f"{path} holds no DICOM image. Give the folder that holds the slices of one series.")
    return files


def _one_series(path: Path) -> list[DicomFile]:
    files = list(map(DicomFile, _slice_files(path)))
    series = [file.tags.get("SeriesInstanceUID") for file in files]
    if len(counts := Counter(series)) > 1:
        names = (f"{_series_name(files[series.index(uid)])} with {count} file(s)" for uid, count in counts.items())
        raise InputError(f"{path} holds {len(counts)} DICOM series: {'; '.join(names)}. Give each its own folder.")
    if other := next((file for file in files if file.size[:2] != files[0].size[:2]), None):
        raise _not_one_volume(path, other.path.name, files[0].path.name)
    return files


def _series_name(file: DicomFile) -> str:
    number, description = file.tags.get("SeriesNumber"), file.tags.get("SeriesDescription", "")
    return f"series {number or '?'} {description!r} ({file.path.name})"


def _stack_geometry(path: Path, frames: Sequence[Frame]) -> tuple[np.ndarray, np.ndarray]:
    """The frames' numbers by time point and along their normal, and the affine, which a tilted gantry shears."""
    affines = np.array([frame.affine for frame in frames])
    for frame in frames:
        if not np.allclose(frame.affine[:3, :2], affines[0, :3, :2], rtol=0, atol=1e-3):
            raise _not_one_volume(path, frame.name, frames[0].name)
    normal = np.cross(affines[0, :3, 0], affines[0, :3, 1])
    normal /= np.linalg.norm(normal)
    order = _by_time_and_height(path, frames, affines[:, :3, 3] @ normal)
    affine, positions = affines[order[0, 0]].copy(), affines[order[0], :3, 3]
    if len(positions) == 1:
        return order, affine
    gaps = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    step = (positions[-1] - positions[0]) / len(gaps)
    drift = np.linalg.norm(affines[order, :3, 3] - positions[0] - np.outer(np.arange(len(positions)), step), axis=-1)
    if drift.max() > _UNEVEN * np.linalg.norm(step):
        one, other = (frames[n].name for n in order[0, gaps.argmax() :][:2])
        raise InputError(
            f"{path} has missing or uneven slices: {one} and {other} are {gaps.max():.3g} mm apart, others "
            f"{gaps.min():.3g} mm. Add the missing files, or resample the series to NIfTI."
        )
    leans = np.abs(np.linalg.pinv(affine[:3, :2]) @ step).max() * len(gaps) > _TILT
    affine[:3, 2] = step if leans else normal * (step @ normal)
    return order, affine


def _by_time_and_height(path: Path, frames: Sequence[Frame], heights: np.ndarray) -> np.ndarray:
    rising = np.argsort(heights, kind="stable")
    groups = np.split(rising, np.flatnonzero(np.diff(heights[rising]) > _SAME_POSITION) + 1)
    levels = [sorted(group, key=lambda n: frames[n].time) for group in groups]
    for level in levels:
        for one, other in zip(map(frames.__getitem__, level), map(frames.__getitem__, level[1:])):
            if one.time == other.time or one.echo != other.echo:
                cause = "different echoes" if one.echo != other.echo else "copies, or images of different kinds"
                raise InputError(
                    f"In {path}, {one.name} and {other.name} lie at the same position: they are {cause}. "
                    "Keep one volume in a folder or a file, or convert it to a NIfTI for each, as dcm2niix does."
                )
    fewest, most = min(levels, key=len), max(levels, key=len)
    if len(fewest) < len(most):
        raise InputError(
            f"{path} has {len(most)} time points at the position of {frames[most[0]].name}, but {len(fewest)} at that "
            f"of {frames[fewest[0]].name}. Add the missing files."
        )
    return np.array(levels).T


def _placements(affine: np.ndarray) -> tuple[np.ndarray, ...]:
    """Slicer shows a tilted series where it is. ITK-SNAP and ITK's series reader stand its slices upright."""
    normal, step = np.cross(affine[:3, 0], affine[:3, 1]), affine[:3, 2]
    normal /= np.linalg.norm(normal)
    if np.allclose(np.cross(normal, step), 0, atol=1e-6):
        return ()
    upright = [affine.copy(), affine.copy()]
    upright[0][:3, 2], upright[1][:3, 2] = normal * np.linalg.norm(step), normal * (step @ normal)
    return (affine, *upright)


def _not_one_volume(path: Path, one: str, other: str) -> InputError:
    return InputError(
        f"In {path}, {one} and {other} are not slices of one volume: they differ in size or orientation. "
        "Keep one volume in a folder or a file, with no localizer."
    )
