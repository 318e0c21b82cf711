"""A picture of annotations over their images, to see at a glance that they sit where they should."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from PIL import Image

from monai_semiweak.annotations import Annotation, Kind, Presence, Region
from monai_semiweak.atomic import atomic
from monai_semiweak.data.dataset import Case, Classes
from monai_semiweak.data.drawing import OPACITY, View, class_colours, slice_picture
from monai_semiweak.data.manifest.fields import AXES
from monai_semiweak.data.positions import position_of
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

MAX_TILES, _COLUMNS, _PIXELS = 36, 6, 256
_SOFTWARE = "monai_semiweak contact sheet"


@dataclass(frozen=True, eq=False)
class Tile:
    """A small copy of one slice as it is shown, by row and column. `shape` and `presences` are in its voxels."""

    title: str
    style: tuple[Kind, bool]  # the kind shown, and whether its slice is wholly drawn
    picture: np.ndarray
    marks: np.ndarray
    shape: tuple[int, ...]
    aspect: float
    presences: tuple[Presence, ...]


def tiles_of(case: Case, scan: Scan, annotation: Annotation) -> list[Tile]:
    """One slice for each kind of annotation that the case has."""
    views: dict[tuple[int, int], Kind] = {}
    for kind in Kind:
        if kind in annotation.kinds:
            views.setdefault(_best_slice(annotation, kind), kind)
    return [tile_of(case.name, scan, annotation, kind, *view) for view, kind in views.items()]


def _best_slice(annotation: Annotation, kind: Kind) -> tuple[int, int]:
    if kind is Kind.MASK:
        drawn = annotation.drawn
        others = [tuple({0, 1, 2} - {axis}) for axis in range(3)]
        # Slices and scribbles show best along the axis that they were drawn on.
        axis = 2 if drawn.all() else max((2, 1, 0), key=lambda a: np.count_nonzero(drawn, others[a]).max())
        structure = np.count_nonzero(drawn & (annotation.index > 0), others[axis])
        return axis, int((structure if structure.any() else drawn.any(others[axis])).argmax())
    found = [presence for presence in annotation.presences if presence.kind is kind]
    region = max(found, key=lambda p: (p.label > 0, p.region.size)).region if found else Region.whole(annotation.shape)
    axis = next((axis for axis in (2, 1, 0) if region.shape[axis] == 1), 2)
    return axis, (region.start[axis] + region.stop[axis] - 1) // 2


def tile_of(name: str, scan: Scan, annotation: Annotation, kind: Kind, axis: int, index: int) -> Tile:
    view, plane = View.of(scan, axis), Region.slice(scan.shape, axis, index)
    seen = (Presence(p.label, p.kind, (p.region & plane)) for p in annotation.presences if (p.region & plane).size)
    shown = replace(annotation, presences=tuple(seen)).transpose(view.axes).flip(view.flips).slice(0, index)
    marks = Annotation.from_labels(np.where(shown.drawn, shown.index, np.int64(-1)), annotation.num_classes)
    spacing = scan.spacing[list(view.axes)]
    name = name if len(name) <= 26 else f"{name[:10]}…{name[-15:]}"
    where = dict.fromkeys([f"{AXES[axis]} {index}", position_of(scan, axis, index)])  # alike in a stack of pictures
    return Tile(
        f"{name}\n{'  '.join(where)}" if scan.shape[2] > 1 else name,
        (kind, bool(shown.drawn.all())),
        np.asarray(slice_picture(scan, view, index, _PIXELS)),
        marks.resize([min(size, _PIXELS) for size in shown.shape]).index,
        shown.shape,
        float(spacing[1] / spacing[2]),
        shown.presences,
    )


def refuse_to_overwrite(path: Path) -> None:
    """Only an earlier contact sheet may be replaced."""
    if path.suffix.lower() != ".png":
        raise InputError(f"{path} cannot hold the contact sheet. Give a name that ends in .png.")
    if not path.exists():
        return
    try:
        with Image.open(path) as picture:
            ours = picture.info.get("Software") == _SOFTWARE
    except OSError:
        ours = False
    if not ours:
        raise InputError(f"{path} exists and is not a contact sheet. Name another file with --sheet.")


def write_contact_sheet(tiles: Sequence[Tile], classes: Classes, path: Path) -> int:
    """Draws at most `MAX_TILES`, with every kind of annotation among them, and returns how many."""
    refuse_to_overwrite(path)
    shown = _choose(tiles)
    colours = _colours(classes)
    columns = min(_COLUMNS, max(len(shown), 3))
    rows, legend = math.ceil(len(shown) / columns), 0.25 * (1 + len(classes) // columns) + 0.1
    figure = Figure((2.5 * columns, 2.85 * rows + legend), dpi=100)
    spaces = {"left": 0.005, "right": 0.995, "wspace": 0.04, "hspace": 0.2}
    height = figure.get_figheight()
    grid = figure.add_gridspec(rows, columns, bottom=legend / height, top=1 - 0.42 / height, **spaces)
    for position, tile in enumerate(shown):
        _draw(figure.add_subplot(grid[position]), tile, classes, colours)
    keys = [Patch(color=colour) for colour in colours[:-1, :3]] + [Patch(facecolor="grey")]
    drawn = figure.legend(
        keys, [*classes.names, "no tint: not outlined"], loc="lower center", ncols=columns, frameon=False
    )
    for text in drawn.get_texts():
        text.set_parse_math(False)
    with atomic(path) as partial:
        figure.savefig(partial, metadata={"Software": _SOFTWARE})
    return len(shown)


def _choose(tiles: Sequence[Tile]) -> list[Tile]:
    """Each style takes turns, and gives tiles that are spread over its cases. A few unlabelled images are enough."""
    styles = sorted({tile.style for tile in tiles}, key=lambda style: (list(Kind).index(style[0]), not style[1]))
    groups = [[tile for tile in tiles if tile.style == style] for style in styles]
    limits = [min(len(g), 3) if style[0] is Kind.UNLABELLED else len(g) for style, g in zip(styles, groups)]
    turns = (number for turn in range(MAX_TILES) for number, limit in enumerate(limits) if turn < limit)
    counts = np.bincount(list(itertools.islice(turns, MAX_TILES)), minlength=len(groups))
    return [group[n * len(group) // count] for group, count in zip(groups, counts) for n in range(count)]


def _colours(classes: Classes) -> np.ndarray:
    """RGBA for each class, and for unannotated."""
    opacities = [OPACITY / 2] * classes.background + [OPACITY] * len(classes.foreground)
    return np.array([*map(to_rgba, class_colours(classes), opacities), (0, 0, 0, 0)])


def _draw(axes: Axes, tile: Tile, classes: Classes, colours: np.ndarray) -> None:
    extent = (-0.5, tile.shape[1] - 0.5, tile.shape[0] - 0.5, -0.5)
    tint = colours[tile.marks]
    if (tile.marks < len(classes)).mean() < 0.3:  # scribbles are thin, and would not show through
        tint[..., 3] = tint[..., 3] > 0
    axes.imshow(tile.picture, "gray", vmin=0, vmax=255, extent=extent)
    axes.imshow(tint, extent=extent, aspect=tile.aspect, interpolation="nearest")
    for presence in tile.presences:
        colour, (y, x) = colours[presence.label, :3], presence.region.start
        if presence.kind is Kind.BOX:
            axes.add_patch(Rectangle((x - 0.5, y - 0.5), *presence.region.shape[::-1], fill=False, ec=colour, lw=1.2))
        elif presence.kind is Kind.POINT:
            axes.plot(x, y, "o", color=colour, markeredgecolor="white", markersize=5)
    named = ", ".join(dict.fromkeys(classes.names[p.label] for p in tile.presences if p.kind is Kind.IMAGE))
    caption = {Kind.IMAGE: f"holds {named}"[:40], Kind.UNLABELLED: "no annotation"}.get(tile.style[0])
    if caption:
        style = {"color": "white", "backgroundcolor": "black", "fontsize": 8, "parse_math": False}
        axes.text(0.03, 0.04, caption, style, transform=axes.transAxes)
    axes.set_title(tile.title, fontsize=8, parse_math=False)
    axes.set_axis_off()
