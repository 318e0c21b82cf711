"""What a folder holds: images, a DICOM series, numbered slices, litter, and files that we cannot read."""

from __future__ import annotations

import glob
import re
from collections import defaultdict
from pathlib import Path

from monai_semiweak.data.formats.files import PICTURES, ending, is_dicom_slice, is_litter, split_ending
from monai_semiweak.errors import InputError

_LAST_NUMBER = re.compile(r"(.*?)(\d+)(\D*)")
# Voxels or a header that another file names, and the descriptions that nnU-Net and BIDS keep beside an image.
_COMPANIONS = (".raw", ".zraw", ".raw.gz", ".hdr", ".hdr.gz", ".mat", ".json")


def is_image(path: Path) -> bool:
    """Whether `path` is an image or label file, or a folder that holds a DICOM series."""
    if is_litter(path):
        return False
    if path.is_dir():
        return is_series(path)
    return bool(ending(path)) or is_dicom_slice(path)


def is_dicom(path: Path) -> bool:
    """Whether `path` is a DICOM image, or a folder of them."""
    return any(map(is_dicom_slice, path.iterdir() if path.is_dir() else [path]))


def is_series(folder: Path) -> bool:
    """Whether a folder's DICOM files are parts of one scan, rather than radiographs or other images of their own."""
    files = sorted(filter(is_dicom_slice, folder.iterdir()))
    if len(files) < 2:
        return bool(files)
    from pydicom import dcmread

    heights: dict[tuple[object, ...], set[str]] = defaultdict(set)
    series, images = set(), 0
    for file in files:
        try:
            tags = dcmread(file, stop_before_pixels=True, force=True)
            patient, position = str(tags.get("PatientID")), tags.get("ImagePositionPatient")
            images += "Rows" in tags
            if "Rows" not in tags or not (position or "PerFrameFunctionalGroupsSequence" in tags):
                continue
            key, space = (patient, tags.get("SeriesInstanceUID")), tags.get("FrameOfReferenceUID")
            # Some programs that anonymise give each slice a series of its own.
            stack = heights[patient, space, str(tags.get("ImageOrientationPatient"))] if position and space else set()
            stack.add(str(position))
        except Exception:  # a damaged file is named when it is read
            continue
        if key in series or len(stack) > 2:
            return True
        series.add(key)
    return images < 2


def list_images(folder: Path) -> list[Path]:
    """The image files and DICOM folders directly in `folder`, by name."""
    return sorted(filter(is_image, folder.iterdir()))


def passed_over(folder: Path) -> list[Path]:
    """The files directly in `folder` that are no images, no part of one, and no litter. Users must be told of them."""
    images = set(list_images(folder))
    stems = {split_ending(image)[0] for image in images}
    stems |= {stem.removesuffix("_0000") for stem in stems}

    def accompanies(file: Path) -> bool:
        return any(file.name.lower().endswith(end) and file.name[: -len(end)] in stems for end in _COMPANIONS)

    others = (path for path in folder.iterdir() if path.is_file() and path not in images)
    return sorted(file for file in others if not (is_litter(file) or accompanies(file)))


def is_picture(path: Path) -> bool:
    """Whether `path` is a picture, or a folder of them."""
    if not path.is_dir():
        return ending(path) in PICTURES
    return not any(map(is_dicom_slice, path.iterdir())) and any(ending(file) in PICTURES for file in list_images(path))


def is_stack(path: Path) -> bool:
    """Whether `path` is a picture for each slice: a folder of them, or their name with * for the number."""
    return is_picture(path) and ("*" in path.name or path.is_dir())


def pictures_of(stack: Path) -> list[Path]:
    if stack.is_dir():
        return list_images(stack)
    first, *others = stack.name.split("*")
    pattern = re.compile(r"\d+".join(map(re.escape, (first, *others))))
    return sorted(file for file in stack.parent.glob(f"{glob.escape(first)}*") if pattern.fullmatch(file.name))


def numbered_slices(folder: Path) -> list[Path]:
    """A stack's pictures, in the order of the numbers in their names."""
    files = pictures_of(folder)
    matches = [_LAST_NUMBER.fullmatch(split_ending(file)[0]) if ending(file) in PICTURES else None for file in files]
    numbered = []
    for file, match in zip(files, matches):
        if not match or not matches[0] or match.group(1, 3) != matches[0].group(1, 3):
            raise InputError(
                f"{file} is not one of a run of numbered pictures, such as slice_1.png, slice_2.png and so on. "
                "Keep only the slices of one volume in a folder."
            )
        numbered.append((int(match[2]), file))
    numbered.sort()
    for (number, file), (following, other) in zip(numbered, numbered[1:]):
        if following != number + 1:
            raise InputError(
                f"In {folder}, {other.name} follows {file.name}. Keep one picture for each slice, with none missing."
            )
    return [file for _, file in numbered]
