"""A click or a box on a slice, answered with an outline to correct."""

from __future__ import annotations

from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType
from pydantic import ConfigDict

from monai_semiweak.annotations import Region
from monai_semiweak.data.formats import read_scan
from monai_semiweak.data.manifest.classes import class_number
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine.hardware import choose_device
from monai_semiweak.errors import InputError
from monai_semiweak.label.datastore import client_of
from monai_semiweak.label.desk import Desk
from monai_semiweak.label.inference import Answer, answer
from monai_semiweak.label.marks import MARKERS
from monai_semiweak.prompts.clicking import Clicking
from monai_semiweak.prompts.sam import Prompt, PromptModel
from monai_semiweak.settings import Settings


class Clicks(Settings):
    """In the client's own i, j and k. `roi` is the first and the last along each, in either order."""

    model_config = ConfigDict(extra="ignore")

    label: str
    foreground: list[tuple[int, int, int]] = []
    background: list[tuple[int, int, int]] = []
    roi: tuple[int, int, int, int, int, int] | tuple[()] = ()
    slice: int | None = None

    def on_slice(self, shape: tuple[int, ...]) -> tuple[int, Prompt]:
        """Slicer keeps its last box, which counts only where it holds the clicks."""
        whole, corners = Region.whole(shape), np.sort(np.reshape(self.roi or [-1] * 6, (3, 2))).T
        box = Region(tuple(corners[0].tolist()), tuple((corners[1] + 1).tolist())) & whole
        middle = (box.start[2] + box.stop[2] - 1) // 2
        index = self.slice if self.slice is not None else self.foreground[-1][2] if self.foreground else middle
        inside, outside = ([one for one in own if one[2] == index] for own in (self.foreground, self.background))
        if not all(Region.voxel(one) in whole for one in inside):
            raise InputError("A click lies outside the scan. Remove it.")
        boxed = bool(box.size) and all(Region.voxel(one) in box for one in inside)
        if not inside and not (boxed and index == middle):
            # Given a box alone, Slicer takes the view's position in millimetres for the slice's number.
            raise InputError("Put a foreground point on this slice" + ", inside the box." * boxed + "." * (not boxed))
        return index, Prompt(
            box.along((0, 1)) if boxed else None, *([one[:2] for one in own] for own in (inside, outside))
        )


class Click(InferTask):
    """Slicer shows it under SmartEdit. As a 2D model, it leaves the segment's other slices alone."""

    def __init__(self, desk: Desk, source: str) -> None:
        super().__init__(InferType.DEEPGROW, [], 2, "Outlines what you click or box on one slice, for you to correct.")
        self.desk, self.source = desk, source

    def is_valid(self) -> bool:
        return self.source != "none"

    @cached_property
    def clicking(self) -> Clicking:
        return Clicking(PromptModel(self.source, choose_device(self.desk.workspace.device)))

    def __call__(self, request: dict[str, Any]) -> Answer:
        clicks, classes = Clicks.parse(request, "The clicks"), self.desk.workspace.classes
        if clicks.label in MARKERS:
            raise InputError(f"Under Label, choose a structure instead of '{clicks.label}'.")
        name, scan = classes.names[class_number(clicks.label, classes)], self._shown(request)
        index, prompt = clicks.on_slice(scan.shape)
        labels = np.zeros(scan.shape, np.uint8, order="F")
        colours = len(scan.voxels) == 3 and scan.voxels.dtype == np.uint8
        # The expert sees only the first channel of other scans.
        labels[..., index] = self.clicking.outline(
            scan.voxels[: 3 if colours else 1, ..., index], prompt, colours=colours
        )
        return answer(labels, [name], scan, request)

    def _shown(self, request: dict[str, Any]) -> Scan:
        """The scan, with its voxels in the order in which the client counts them."""
        if request.get("case"):
            return self.desk.as_counted(client_of(request), request["case"])
        file = Path(request["image"])
        return _sent(file, file.stat().st_mtime_ns)


@lru_cache(maxsize=1)
def _sent(file: Path, modified: int) -> Scan:
    return read_scan([file])
