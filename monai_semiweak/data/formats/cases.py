"""Finding the cases to segment."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from pathlib import Path

from monai_semiweak.data.formats.files import DICOM, ENDINGS, ending, is_dicom_slice, is_litter, is_segmentation
from monai_semiweak.data.formats.folders import is_series, list_images, passed_over
from monai_semiweak.data.formats.grouping import channel_prefix, group_cases
from monai_semiweak.data.formats.guards import reading
from monai_semiweak.data.formats.images import format_module
from monai_semiweak.errors import InputError
from monai_semiweak.log import logger


def find_scans(path: Path, num_channels: int) -> dict[str, tuple[Path, ...]]:
    """The cases in a file, a DICOM folder or a folder of either, by name, each with its channels' paths in order.

    A case may come with too few or too many channels: the caller compares the count after reading, so that one
    bad case does not stop the rest. A case with a gap in its channels always has too few.
    """
    cases = group_cases(_candidates(path, num_channels), num_channels, partial(_holds_all_channels, num_channels))
    return {name: files for name, files in cases.items() if path.is_dir() or path in files}


def _candidates(path: Path, num_channels: int) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_file():
        format_module(path)  # refuses an unknown format
        prefix = channel_prefix(path)
        siblings = list_images(path.parent) if prefix and num_channels > 1 else []
        return sorted({path, *(file for file in siblings if channel_prefix(file) == prefix)})
    images = list_images(path)
    slices = set(filter(is_dicom_slice, images))
    # A series may have a few labels or previews beside it.
    if slices and len(slices) >= len(images) - len(slices) and is_series(path):
        if other := next((file for file in images if file.is_dir()), None):
            raise InputError(f"{path} holds both DICOM files and the series {other.name}. Give each series a folder.")
        _name_the_rest(path, slices)
        return [path if path.name not in ("", "..") else path.resolve()]
    # Slicer saves segmentations beside their scans, and scanners save reports there.
    images = [file for file in images if file in slices or not (is_segmentation(file) or ending(file) in DICOM)]
    _name_the_rest(path, images)
    if not images:
        raise InputError(
            f"{path} holds no images. Give the folder that they lie in directly: "
            f"DICOM folders, or files ending in {', '.join(ENDINGS)}."
        )
    return images


def _name_the_rest(folder: Path, used: Collection[Path]) -> None:
    folders = (path for path in folder.iterdir() if path.is_dir() and not is_litter(path) and any(path.iterdir()))
    if rest := sorted({*list_images(folder), *passed_over(folder), *folders}.difference(used)):
        names = ", ".join(path.name + "/" * path.is_dir() for path in rest)
        logger.warning(f"Passed over in {folder}, since they are no scans that can be read: {names}")


def _holds_all_channels(num_channels: int, path: Path) -> bool:
    try:
        with reading(path):
            return format_module(path).count_channels(path) == num_channels
    except InputError:  # reading the case will say so, without stopping the others
        return False
