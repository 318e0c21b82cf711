"""Cines: each frame that was annotated is a case, and all of them have one patient."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from monai_semiweak.data.formats import is_segmentation
from monai_semiweak.data.formats.folders import is_picture
from monai_semiweak.data.formats.guards import reading
from monai_semiweak.data.formats.images import format_module, read_file
from monai_semiweak.data.layouts.plain.answers import Answers
from monai_semiweak.data.layouts.plain.pairing import MAX_CHANNELS
from monai_semiweak.data.manifest import Entry
from monai_semiweak.data.manifest.assemble import frame_name, patient_of
from monai_semiweak.errors import InputError

Frames = Mapping[int, Path]  # masks, by the number in their names


def count_frames(entries: Mapping[str, Entry], numbered: Mapping[str, Frames], channels: int | None) -> dict[str, int]:
    """For the cases that are cines. A fourth axis may also hold channels, so the masks and other scans decide."""
    if channels and channels > 1:
        return {}
    single = {name: e.image[0] for name, e in entries.items() if len(e.image) == 1 and not is_picture(e.image[0])}
    counts = {name: _fourth_axis(image) for name, image in single.items() if image.is_file()}
    series = {name: image for name, image in single.items() if image.is_dir()}
    # Only all its slices tell whether a DICOM series is one, so the first series speaks for the others.
    if series and read_file(next(iter(series.values()))).fourth_axis == "frames":
        counts |= {name: len(read_file(image).voxels) for name, image in series.items()}
    several = {name: count for name, count in counts.items() if count > 1}
    masks = [_fourth_axis(mask) for name in several if (mask := entries[name].mask) and not is_segmentation(mask)]
    by_masks = any(numbered.values()) or max(masks, default=1) > 1
    by_scans = (
        channels == 1
        or not several.keys().isdisjoint(series)
        or len(several) < len(counts)
        or (not masks and max(several.values(), default=0) > MAX_CHANNELS)
    )
    if not (by_masks or by_scans):
        return {}
    return {name: n for name, n in several.items() if n != 3 or read_file(single[name]).fourth_axis == "frames"}


def as_frames(name: str, entry: Entry, count: int, numbered: Frames, first: int) -> dict[str, Entry]:
    """A cine with no annotation gives its first frame and its middle one, which are the least alike."""
    frames: dict[int, dict] = {number - first: {"mask": mask} for number, mask in numbered.items()}
    files = [file for file in entry.files() if file not in entry.image]
    if files and any(file.suffix in (".json", ".fcsv") or _fourth_axis(file) == 1 for file in files):
        raise InputError(
            f"{entry.image[0]} is a cine of {count} frames, but {files[0].name} does not say which it was drawn on. "
            f"Put that in its name, as in {name}_frame03_mask."
        )
    for file in files:
        frames |= {n: {} for n, voxels in enumerate(read_file(file).voxels) if voxels.any() and n not in frames}
    if outside := [n + first for n in frames if not 0 <= n < count]:
        raise InputError(f"{entry.image[0]} has no frame {outside[0]}: it has {count}, counted from {first}.")
    bare = entry if frames else Entry(image=entry.image)
    return {
        frame_name(name, n + first): bare.model_copy(
            update={"frame": n, "patient": entry.patient or patient_of(name), **own}
        )
        for n, own in sorted((frames or dict.fromkeys((0, count // 2), {})).items())
    }


def first_frame(masks: Sequence[Frames], answers: Answers) -> int:
    """The number that the masks' names give a cine's first frame."""
    numbers = {number: file for frames in masks for number, file in frames.items()}
    if answers.first_frame is not None:
        return int(answers.first_frame)
    if not numbers or 0 in numbers:
        return 0
    file = numbers[min(numbers)]
    if file.with_name("Info.cfg").is_file():  # ACDC's
        return 1
    if answer := answers.ask(f"{file.name} is a mask for one frame of a cine. Is the first frame called 0 or 1?", "01"):
        return int(answer)
    raise InputError(
        f"{file} is a mask for one frame of a cine, but frames may count from 0 or from 1. "
        "Add --first-frame 0 or --first-frame 1."
    )


def _fourth_axis(file: Path) -> int:
    with reading(file):
        return 1 if is_segmentation(file) else format_module(file).count_channels(file)
