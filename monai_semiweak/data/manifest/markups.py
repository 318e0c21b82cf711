"""3D Slicer's markups (.mrk.json): point lists and ROIs, placed by the scan's geometry."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from monai_semiweak.annotations import Region
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats.segments import match_name
from monai_semiweak.data.manifest.classes import class_number
from monai_semiweak.data.manifest.document import read_document
from monai_semiweak.data.manifest.entry import Markups
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

_TO_RAS = {"LPS": np.diag([-1.0, -1, 1, 1]), "RAS": np.eye(4)}
_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))


def read_markups(markups: Markups, scan: Scan, classes: Classes) -> tuple[list, list]:
    """The points and the boxes, each as (class, region)."""
    content = read_document(markups.file)
    points: list[tuple[int, Region]] = []
    boxes: list[tuple[int, Region]] = []
    try:
        for markup in content["markups"]:
            for label, region in _regions(markup, scan):
                names = [label, markup.get("name", ""), markups.file.name.split(".")[0]]
                number = class_number(markups.name, classes) if markups.name else _class_in(names, classes)
                (boxes if markup["type"] == "ROI" else points).append((number, region))
    except InputError as error:
        raise InputError(f"{markups.file}: {error}") from error
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{markups.file} is not a markups file as 3D Slicer saves it ({error!r})") from error
    return points, boxes


def _regions(markup: dict[str, Any], scan: Scan) -> Iterator[tuple[str, Region]]:
    if markup.get("coordinateUnits", "mm") not in ("mm", ["mm", "UCUM", "millimeter"]):
        raise InputError(f"positions are in {markup['coordinateUnits']}. Save them in mm.")
    to_voxels = np.linalg.inv(scan.affine) @ _TO_RAS[markup.get("coordinateSystem", "LPS")]

    def voxels(positions: Any) -> np.ndarray:
        found = np.asarray(positions, float) @ to_voxels[:3, :3].T + to_voxels[:3, 3]
        if not np.isfinite(found).all():
            raise ValueError("a position is not a number")
        return found

    placed = [point for point in markup.get("controlPoints", []) if point.get("positionStatus", "defined") == "defined"]
    if markup["type"] == "Fiducial":
        found = [(p.get("label", ""), Region.voxel(np.floor(voxels(p["position"]) + 0.5).tolist())) for p in placed]
    elif markup["type"] == "ROI":
        if markup.get("insideOut"):
            raise InputError("an inside-out ROI is not a box")
        rotation = np.reshape(markup.get("orientation", np.eye(3)), (3, 3))
        corners = voxels((_CORNERS * markup["size"]) @ rotation.T + markup["center"])
        # The voxels whose centres the ROI spans; one thinner than a voxel takes the voxel of its middle.
        middle = np.floor(corners.mean(0) + 0.5)
        first = np.minimum(np.ceil(corners.min(0) - 1e-3), middle).astype(int)
        last = np.maximum(np.floor(corners.max(0) + 1e-3), middle).astype(int)
        label = placed[0].get("label", "") if placed else ""
        found = [(label, Region(tuple(first.tolist()), tuple((last + 1).tolist())))]
    else:
        raise InputError(f"it holds a {markup['type']}, and only point lists and ROIs are read")
    for label, region in found:
        if region not in Region.whole(scan.shape):
            raise InputError(
                f"{label or 'a markup'} reaches outside the image: it spans voxels {region.start} to "
                f"{tuple(stop - 1 for stop in region.stop)}, and the image has size {scan.shape}\n"
                "Move it inside, or see whether it was placed on another scan."
            )
        yield label, region


def _class_in(names: list[str], classes: Classes) -> int:
    """Slicer numbers what it names: the points of a list called liver are liver-1, liver-2 and so on."""
    for name in names:
        for stem in (name, re.sub(r"-\d+$", "", name), re.sub(r"([-_ ]\d+)+$", "", name)):
            if (label := match_name(stem, classes)) is not None:
                return label
    raise InputError(
        f"the markup {names[0]!r} names none of the classes {', '.join(classes.names)}\n"
        "Rename it in Slicer, or give the file's class in the manifest: markups: [{file: ..., class: ...}]"
    )
