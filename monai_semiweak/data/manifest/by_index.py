"""Pairing a mask with its scan voxel by voxel, where their headers disagree and the manifest allows it."""

from collections.abc import Callable

from monai_semiweak.annotations import Note
from monai_semiweak.data.manifest.entry import MaskSettings
from monai_semiweak.errors import InputError

BY_INDEX = Note("These have files of one size whose headers place them apart, which were paired voxel by voxel")


def aligned[T](read: Callable[[bool | None], T], settings: MaskSettings, notes: list[Note]) -> T:
    """`read` takes the readers' `by_index`."""
    try:
        return read(False if settings.alignment == "position" else None)
    except InputError:
        if settings.alignment != "index":
            raise
    found = read(True)
    notes.append(BY_INDEX)
    return found
