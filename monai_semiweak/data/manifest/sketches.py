"""Shapes that were drawn on a picture, as COCO and labelme keep them, placed on its pixels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from monai_semiweak.annotations import Note, Region
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats.segments import new_name
from monai_semiweak.data.manifest.boxes import Placed, between_corners
from monai_semiweak.data.manifest.classes import class_number
from monai_semiweak.data.manifest.entry import MaskSettings
from monai_semiweak.errors import InputError

UNANNOTATED = "__ignore__"  # labelme's name for it


@dataclass(frozen=True)
class Shape:
    """`corners` are (x, y) from the corner of the first pixel. Pixels are COCO's `runs`, within their two corners."""

    name: str
    kind: Literal["polygon", "pixels", "box", "point", "line"]
    corners: Sequence[Sequence[float]]
    runs: str | Sequence[int] = ""


@dataclass(frozen=True)
class Sketch:
    """What the file `source` says of one picture, which it takes to be `size` pixels wide and high."""

    source: str
    size: tuple[int, int] | None
    shapes: list[Shape]


def place(
    sketches: Sequence[Sketch], placed: Placed, classes: Classes, priority: Sequence[str], settings: MaskSettings
) -> np.ndarray | None:
    """Adds the boxes, points and lines to `placed`, and returns the outlines as a mask, if there are any."""
    outlines: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(placed.shape[:2], bool))
    for sketch in sketches:
        try:
            scale = _scale(sketch, placed)
            for shape in sketch.shapes:
                if (name := new_name(shape.name, settings.segments or {})) is not None:
                    label = len(classes) if name == UNANNOTATED else class_number(name, classes)
                    _place(shape, np.multiply(shape.corners, scale), label, placed, outlines)
        except InputError as error:
            raise InputError(f"{sketch.source}: {error}") from error
    if not outlines:
        return None
    ranked = [len(classes), *(class_number(name, classes) for name in priority)]
    order = sorted(outlines, key=lambda n: (ranked.index(n) if n in ranked else len(ranked), outlines[n].sum()))
    labels = np.full(placed.shape, 0 if classes.background else len(classes), np.min_scalar_type(len(classes)))
    for label in reversed(order):
        labels[outlines[label]] = label
    if (np.sum([outlines[label] for label in order if label not in ranked], axis=0) > 1).any():
        placed.notes.append(Note("Where the outlines of two classes overlap, the smaller one counts"))
    return labels


def _scale(sketch: Sketch, placed: Placed) -> np.ndarray:
    width, height, depth = placed.shape
    if depth > 1:
        raise InputError(f"it describes a picture, but the image has {depth} slices")
    if sketch.size in (None, (width, height)):
        return np.ones(2)
    assert sketch.size
    scale, stated = np.divide((width, height), sketch.size), "{} x {}".format(*sketch.size)
    # Resizing rounds each side, by up to a pixel of the smaller copy.
    if abs(scale[0] / scale[1] - 1) > 1 / min(width, height, *sketch.size):
        raise InputError(
            f"it was drawn on a picture of {stated} pixels, but the image has {width} x {height}\n"
            "That copy was cropped, turned or stretched. Use the pictures that were drawn on."
        )
    placed.notes.append(Note("These were drawn on copies of another size, and were scaled to fit the image", stated))
    return scale


def _place(shape: Shape, corners: np.ndarray, label: int, placed: Placed, outlines: dict[int, np.ndarray]) -> None:
    from monai_semiweak.data.formats.polygons import fill_polygon

    what, voxels = f"the {shape.name} {shape.kind}", np.column_stack([corners - 0.5, np.zeros(len(corners))])
    if shape.kind == "point":
        placed.point(label, np.floor(voxels[0] + 0.5).tolist(), what)
        return
    # A pixel whose centre lies on the far side belongs to the next box.
    region = between_corners(np.array([voxels.min(0), np.maximum(voxels.max(0) - 2e-3, voxels.min(0))]))
    if shape.kind == "box" and shape.name != UNANNOTATED:
        placed.box(label, region, what)
        return
    Placed(placed.shape, []).box(label, region, what)  # refuses what is mostly outside
    inside = region & Region.whole(placed.shape)
    if shape.kind == "line":
        longest = 2 * max(placed.shape)
        path = np.concatenate([np.linspace(start, stop, longest) for start, stop in zip(voxels, voxels[1:])])
        dots = map(Region.voxel, np.unique(np.floor(path + 0.5), axis=0).tolist())
        placed.strokes += [(label, dot) for dot in dots if dot in Region.whole(placed.shape)]
    elif shape.kind == "pixels":
        outlines[label][inside.key[:2]] |= _pixels(shape, region, inside)
    elif shape.kind == "polygon":
        key, filled = fill_polygon(corners, placed.shape[:2])
        outlines[label][key] |= filled
    else:
        outlines[label][inside.key[:2]] = True


def _pixels(shape: Shape, region: Region, inside: Region) -> np.ndarray:
    """The part `inside` of the shape's pixels, which are stretched over `region`."""
    from monai_semiweak.data.formats.polygons import fill_runs

    size = np.ptp(shape.corners, axis=0).astype(int).tolist()
    part = inside.relative_to(region.start)
    nearest = [(2 * np.arange(part.start[a], part.stop[a]) + 1) * size[a] // (2 * region.shape[a]) for a in range(2)]
    return fill_runs(shape.runs, *size)[np.ix_(*nearest)]
