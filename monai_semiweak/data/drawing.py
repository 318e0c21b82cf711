"""How slices are shown: every picture of the product has these colours and this orientation."""

from __future__ import annotations

import base64
import io
from dataclasses import dataclass

import numpy as np
from nibabel.orientations import io_orientation
from PIL import Image, ImageColor

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats.folders import is_picture
from monai_semiweak.data.formats.grids import viewer_affine
from monai_semiweak.data.scan import Scan, slice_axis

BACKGROUND = "#1a4dff"
# The first must stand out on red tissue too, and the next few from each other to colour-blind eyes.
PALETTE = (
    *("#00d5e0", "#e41a1c", "#ffff33", "#984ea3", "#ff7f00", "#4daf4a", "#f781bf", "#a65628", "#8dd3c7", "#bebada"),
    *("#fb8072", "#80b1d3", "#fdb462", "#b3de69", "#e7298a", "#1b9e77", "#ffffb3", "#7570b3", "#e6ab02"),
)
OPACITY = 0.45
PIXELS = 320


def class_colours(classes: Classes) -> list[str]:
    """By class number. The background has a colour for showing where it was annotated."""
    return [BACKGROUND] * classes.background + [PALETTE[n % len(PALETTE)] for n in range(len(classes.foreground))]


def legend(classes: Classes) -> dict[str, str]:
    return dict(list(zip(classes.names, class_colours(classes)))[classes.background :])


@dataclass(frozen=True)
class View:
    """A scan's axes as slices, rows and columns, of which `flips` are then reversed.

    It is the radiologist's view, as in 3D Slicer: the head or the front at the top, and the patient's left or back on
    the right. A picture stays as it is.
    """

    axes: tuple[int, ...]
    flips: tuple[int, ...]

    @classmethod
    def of(cls, scan: Scan, axis: int | None = None) -> View:
        """Slices along `axis`, by default the one that people draw on. They keep their numbers."""
        axis = slice_axis(scan.shape, scan.spacing) if axis is None else axis
        directions, signs = io_orientation(viewer_affine(scan)).T
        axes = (axis, *sorted({0, 1, 2} - {axis}, key=lambda other: -directions[other]))
        return cls(axes, tuple(position for position in (1, 2) if signs[axes[position]] > 0))

    def __call__(self, array: np.ndarray) -> np.ndarray:
        return np.flip(array.transpose(self.axes), self.flips)


def slice_picture(scan: Scan, view: View, index: int, pixels: int = PIXELS) -> Image.Image:
    """One slice with square pixels, at most `pixels` long: a colour picture in colour, or else the first channel."""
    planes = [view(channel)[index] for channel in scan.voxels[:3]]
    if len(scan.voxels) == 3 and scan.voxels.dtype == np.uint8 and scan.source and is_picture(scan.source):
        picture = Image.fromarray(np.dstack(planes))
    else:
        step = max(max(planes[0].shape) // 64, 1)
        low, high = np.percentile(planes[0][::step, ::step].astype(np.float32), (0.5, 99.5)).tolist()
        grey = (planes[0].astype(np.float32) - low) * (255 / (high - low or 1))
        picture = Image.fromarray(np.ascontiguousarray(grey.clip(0, 255), np.uint8))
    extent = scan.spacing[[view.axes[2], view.axes[1]]] * picture.size
    size = np.maximum(np.rint(extent * min(pixels, max(picture.size)) / extent.max()), 1)
    return picture.resize((int(size[0]), int(size[1])), Image.Resampling.BILINEAR)


@dataclass(frozen=True)
class Overlay:
    """A slice and its structures as two data URLs of one size, for a page to lay on top of each other."""

    caption: str
    image: str
    tint: str

    @classmethod
    def draw(cls, scan: Scan, labels: np.ndarray, classes: Classes, view: View, index: int) -> Overlay:
        """`labels` are class numbers on the scan's grid. The background and any higher number stay clear."""
        picture = slice_picture(scan, view, index)
        plane, first = view(labels)[index], int(classes.background)
        entries = np.zeros(max(int(plane.max()) + 1, len(classes)), np.uint8)
        entries[first : len(classes)] = 1 + np.arange(len(classes.foreground)) % len(PALETTE)
        tint = Image.fromarray(np.ascontiguousarray(entries[plane])).resize(picture.size, Image.Resampling.NEAREST)
        used = PALETTE[: len(classes.foreground)]
        tint.putpalette([0, 0, 0, *(part for colour in used for part in ImageColor.getrgb(colour))])
        opacities = bytes([0, *[round(255 * OPACITY)] * len(used)])
        count = scan.shape[view.axes[0]]
        return cls(
            f"{'ijk'[view.axes[0]]} = {index}" if count > 1 else "",
            _data_url(picture, "jpeg", quality=70),
            _data_url(tint, "png", transparency=opacities, compress_level=3),
        )


def _data_url(picture: Image.Image, kind: str, **options: object) -> str:
    content = io.BytesIO()
    picture.save(content, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
