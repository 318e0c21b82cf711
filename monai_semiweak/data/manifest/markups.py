"""3D Slicer's markups (.mrk.json and .fcsv): point lists and ROIs, placed by the scan's geometry."""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats.grids import LPS, itk_affine
from monai_semiweak.data.formats.guards import reading
from monai_semiweak.data.formats.segments import match_name, new_name
from monai_semiweak.data.manifest.boxes import Placed, between_corners
from monai_semiweak.data.manifest.classes import class_number
from monai_semiweak.data.manifest.document import read_document
from monai_semiweak.data.manifest.entry import Markups
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

_TO_RAS = {"LPS": LPS, "RAS": np.eye(4)}
_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))
_SLICER_S_NAME = re.compile(r"(?i).?|\d+|(vtkMRML)?Markups.*|point( ?list)?|roi")
_FCSV_SYSTEMS = {"0": "RAS", "1": "LPS"}  # before Slicer 4.11
_FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"


def read_markups(path: Path) -> dict[str, Any]:
    """The content of a JSON file, or of a .fcsv as if it were a .mrk.json."""
    if path.suffix.lower() != ".fcsv":
        return read_document(path)
    with reading(path):
        lines = [line.strip() for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip(",; \t")]
        header = {
            key.lower(): value.strip(", ") for key, value in re.findall(r"(?m)^# *(\w+) *= *(.*)", "\n".join(lines))
        }
        columns = header.get("columns", _FCSV_COLUMNS).split(",")
        points = []
        for row in csv.reader(line for line in lines if not line.startswith("#")):
            cells = dict(zip(map(str.strip, columns), row))
            # Slicer 5 adds two unnamed columns. The first is 2 for a point that has been placed.
            if row[len(columns) :][:1] not in (["0"], ["1"], ["3"]):
                points.append({"label": cells.get("label", ""), "position": [float(cells[axis]) for axis in "xyz"]})
    if not lines:
        raise InputError(f"{path} is empty. Save it again from Slicer.")
    system = header.get("coordinatesystem", "RAS").upper()
    if (system := _FCSV_SYSTEMS.get(system, system)) not in _TO_RAS:
        raise InputError(f"{path} has the coordinate system {system}. Save it again from Slicer, in LPS or RAS.")
    return {"markups": [{"type": "Fiducial", "coordinateSystem": system, "controlPoints": points}]}


def place_markups(
    content: dict[str, Any],
    markups: Markups,
    scan: Scan,
    classes: Classes,
    rename: Mapping[str, str | None],
    placed: Placed,
) -> None:
    try:
        for markup in content["markups"]:
            for label, voxels in _in_voxels(markup, scan):
                names = [label, markup.get("name", ""), markups.file.name.split(".")[0]]
                number = class_number(markups.name, classes) if markups.name else _class_in(names, classes, rename)
                if number is None:
                    continue
                if markup["type"] == "ROI":
                    placed.box(number, between_corners(voxels), label or "an ROI")
                else:
                    placed.point(number, np.floor(voxels + 0.5).tolist(), label or "a point")
    except InputError as error:
        raise InputError(f"{markups.file}: {error}") from error
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{markups.file} is not as 3D Slicer or labelme saves it ({error!r})") from error


def _in_voxels(markup: dict[str, Any], scan: Scan) -> list[tuple[str, np.ndarray]]:
    """Each point, or the ROI's corners, with its label."""
    if markup.get("coordinateUnits", "mm") not in ("mm", ["mm", "UCUM", "millimeter"]):
        raise InputError(f"positions are in {markup['coordinateUnits']}. Save them in mm.")
    to_voxels = np.linalg.inv(itk_affine(scan)) @ _TO_RAS[markup.get("coordinateSystem", "LPS")]

    def voxels(positions: Any) -> np.ndarray:
        found = np.asarray(positions, float) @ to_voxels[:3, :3].T + to_voxels[:3, 3]
        if not np.isfinite(found).all():
            raise ValueError("a position is not a number")
        return found

    placed = [point for point in markup.get("controlPoints", []) if point.get("positionStatus", "defined") == "defined"]
    if markup["type"] == "Fiducial":
        return [(point.get("label", ""), voxels(point["position"])) for point in placed]
    if markup["type"] != "ROI":
        raise InputError(f"it holds a {markup['type']}, and only point lists and ROIs are read")
    if markup.get("insideOut"):
        raise InputError("an inside-out ROI is not a box")
    rotation = np.reshape(markup.get("orientation", np.eye(3)), (3, 3))
    corners = voxels((_CORNERS * markup["size"]) @ rotation.T + markup["center"])
    return [(placed[0].get("label", "") if placed else "", corners)]


def names_in(content: dict[str, Any]) -> list[str]:
    """The classes that a file's points seem to name."""
    markups = content["markups"] if isinstance(content.get("markups"), list) else []
    labels = (str(point.get("label", "")) for markup in markups for point in markup.get("controlPoints", []))
    return [name for label in labels if not _SLICER_S_NAME.fullmatch(name := _stems(label)[-1])]


def _stems(text: str) -> list[str]:
    """Slicer numbers what it names: the points of a list called liver are liver-1, liver-2 and so on."""
    return [text, re.sub(r"-\d+$", "", text), re.sub(r"([-_ ]\d+)+$", "", text)]


def _class_in(names: list[str], classes: Classes, rename: Mapping[str, str | None]) -> int | None:
    """None for what is left out."""
    # A file is often named after its case and then its class.
    endings = [names[-1][found.end() :] for found in re.finditer("[-_ ]", names[-1])]
    for name in names + endings:
        for stem in _stems(name):
            if (new := new_name(stem, rename)) is None:
                return None
            if (label := match_name(new, classes)) is not None:
                return label
    raise InputError(
        f"the markup {names[0]!r} names none of the classes {', '.join(classes.names)}\n"
        "Rename it in Slicer, or give the file's class in the manifest: markups: [{file: ..., class: ...}]"
    )
