"""An expert's work on one scan at a time: opening it, seeing what it has, and submitting outlines."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from monai_semiweak.atomic import atomic
from monai_semiweak.data.formats import is_image, read_scan, split_ending
from monai_semiweak.data.positions import position_of
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError
from monai_semiweak.label.earlier import Earlier
from monai_semiweak.label.marks import names_in, read_marked
from monai_semiweak.label.openings import Openings
from monai_semiweak.label.project import Project
from monai_semiweak.label.viewing import LabelGrid, as_served, as_uploaded, is_left_handed, thumbnail, with_k_reversed
from monai_semiweak.label.workspace import NOT_IN_FILE_NAMES, Workspace
from monai_semiweak.log import logger

_RENAME = "Rename this one in the Data module, and then press the Upload button beside Source Volume before you go on."


@dataclass(frozen=True, eq=False)
class Open:
    """`scan` lies where its file says, and `view` has the same voxels where Slicer shows them."""

    scan: Scan
    view: Scan
    earlier: Earlier | None = None


class Desk:
    """`client` is the name that a Slicer gives itself, and `name` the one by which it knows a scan.

    Attributes:
        asked_by_slicer: Slicer, unlike a script, opens a scan before it asks about it. If it has not opened one here,
            it still shows one from another project's server.
    """

    def __init__(self, folder: Path, workspace: Workspace) -> None:
        self.folder, self.workspace, self.asked_by_slicer = folder, workspace, False
        self.openings = Openings(workspace.root / "openings.json")
        self._project: Project | None = None
        self._loaded: dict[tuple[str, str | None], tuple[Scan, Earlier]] = {}
        self._thumbnails: dict[tuple[str, str | None], Scan] = {}

    @property
    def project(self) -> Project:
        return self._project or self.refresh()

    def refresh(self) -> Project:
        self._project = Project(self.folder, self.workspace)
        return self._project

    def find(self, name: str) -> str:
        cases = self.project.called(name) or self.refresh().called(name)
        if len(cases) != 1:
            raise InputError(f"There is no scan called {name!r}.")
        return cases[0]

    def load(self, case: str) -> tuple[Scan, Earlier]:
        """Each button sends several requests about one scan, so the last one stays in memory."""
        key = case, self.project.cases[case].signature
        if not (loaded := self._loaded.get(key)):
            self._loaded.clear()
            loaded = self._loaded[key] = self.project.load(case)
        return loaded

    def hand_out(self, client: str, case: str) -> Open:
        scan, earlier = self.load(case)
        self.openings.note(client, case, case, view := as_served(scan), uploaded=False, reverses=is_left_handed(view))
        return Open(scan, view, earlier)

    def upload(self, client: str, name: str, file: Path) -> None:
        """Slicer uploads any scan that was opened by hand. One that the server has is only recognised."""
        upload, namesakes = read_scan([file]), self.refresh().called(name)
        for case in namesakes:
            if view := as_uploaded(self.load(case)[0], upload):
                reverses = is_left_handed(view) != is_left_handed(upload)
                self.openings.note(client, name, case, view, uploaded=True, reverses=reverses)
                return
        if namesakes and upload.shape[2] > 1 == self.load(namesakes[0])[0].shape[2]:
            raise InputError(
                f"{name!r} is one picture, but Slicer has stacked it with those numbered like it. Open it with Next "
                "Sample, or tick Single File under Show Options as you add it."
            )
        if namesakes:
            raise InputError(f"Another scan is already called {name!r}. {_RENAME}")
        check_name(name)
        if not is_image(file):
            raise InputError(f"{name!r} is of no known format. Set Slicer's file extension to .nii.gz or .nrrd.")
        path = self.project.uploads / f"{name}{split_ending(file)[1].removeprefix('.seg')}"
        if path.exists() or name.casefold() in map(str.casefold, self.project.orphans()):
            raise InputError(f"{name!r} is the name of a label on the server. {_RENAME}")
        with atomic(path) as partial:
            shutil.copyfile(file, partial)
        try:
            self.refresh()
            scan, _ = self.load(self.find(name))
        except InputError:  # it would make every round fail
            path.unlink()
            self.refresh()
            raise
        self.project.save()
        self.openings.note(client, name, name, as_served(scan), uploaded=True)

    def open(self, client: str, name: str) -> Open:
        """The scan that a request without outlines is about."""
        self.refresh()
        rivals = self.openings.rivals(client, name)
        if others := [other for other, rival in rivals.items() if [rival.case] != self.project.called(name)]:
            unknown = "" if self.project.called(name) else f"There is no scan called {name!r}. "
            raise InputError(
                f"{unknown}Slicer asks about {name!r}, but has since uploaded {others[0]!r}, as after a rename. "
                f"Submit your outlines, if you have any. Then close the scene, and open {others[0]!r} under that name."
            )
        if self._is_foreign(client, name) and not rivals:
            raise InputError(f"Slicer did not get {name!r} from this server. Close the scene, and open the scan again.")
        return self._open(client, next(iter(rivals), name), name)[1]

    def as_counted(self, client: str, name: str) -> Scan:
        """That scan, with its voxels in the order of Slicer's own indices. A script's are those of a download."""
        view = self.open(client, name).view
        opening = self.openings.get(client, next(iter(self.openings.rivals(client, name)), name))
        return with_k_reversed(view) if (opening.reverses if opening else is_left_handed(view)) else view

    def recognise(self, file: Path) -> Open:
        """A scan that came with the request, and with no name. It may be one that has annotation."""
        upload = read_scan([file])
        for case in self.refresh().annotated:
            key = case, self.project.cases[case].signature
            if key not in self._thumbnails or as_uploaded(self._thumbnails[key], thumbnail(upload)):
                scan, earlier = self.load(case)
                self._thumbnails[key] = thumbnail(scan)
                if view := as_uploaded(scan, upload):
                    return Open(scan, view, earlier)
        return Open(upload, as_served(upload))

    def submit(self, client: str, name: str, label: Path, params: Mapping[str, Any]) -> str:
        """Keep the file as it came, and lay its marked slices over all earlier annotation. Gives the case."""
        self.refresh()
        grid = LabelGrid(label)
        drawn_on = self._drawn_on(client, name, grid, names_in(label, params))
        case, opened = self._open(client, drawn_on, name)
        view = opened.view if grid.fits(opened.view.shape, opened.view.affine) else grid.on_picture(opened.scan)
        if not view:
            raise InputError(
                f"These outlines were not drawn on {case!r}: they differ from it in size, spacing or position. "
                "Save them, close the scene, and open the scan that they belong to."
            )
        marked = read_marked(label, params, view, self.workspace.classes)
        earlier, key = self.load(case)[1], self.project.keys[case]
        labels, overruling = earlier.news(marked)
        self.workspace.keep(key, label, params)
        if np.any(labels < len(self.workspace.classes)):
            self.workspace.annotate(key, opened.scan, labels, earlier.slices | marked.slices)
        if overruling:
            places = ", ".join(position_of(view, *where) for where in sorted(overruling))
            logger.warning(f"{case} keeps its earlier slices at {places}. To replace one, dab it and submit again.")
        self.refresh().save()
        return case

    def _drawn_on(self, client: str, name: str, grid: LabelGrid, segments: list[str]) -> str:
        """Where requests leave a doubt, the expert settles it with an empty segment that bears the scan's name."""
        rivals = {other: rival for other, rival in self.openings.rivals(client, name).items() if rival.fits(grid)}
        agreed = all([rival.case] == self.project.called(name) for rival in rivals.values())
        if agreed and (rivals or not self._is_foreign(client, name)):
            return next(iter(rivals), name)
        said = {segment.strip().casefold() for segment in segments}
        if len(chosen := [one for one in (name, *rivals) if f"on {one}".casefold() in said]) == 1:
            return chosen[0]
        if not (newest := next(iter(rivals), None)):
            raise InputError(
                f"Nothing was saved. Slicer did not get {name!r} from this server, so it may be another project's scan "
                f"of that name. If it is that in {self.folder}, add an empty segment 'on {name}', and submit again."
            )
        raise InputError(
            f"Nothing was saved. Slicer sends these outlines as {name!r}, but has since uploaded {newest!r}, as it "
            f"does after a rename. Add one empty segment that names the scan you drew on, 'on {newest}' or "
            f"'on {name}', and submit again."
        )

    def _is_foreign(self, client: str, name: str) -> bool:
        return self.asked_by_slicer and bool(self.project.called(name)) and not self.openings.get(client, name)

    def _open(self, client: str, name: str, asked: str) -> tuple[str, Open]:
        opening = self.openings.get(client, name)
        case = self.find(opening.case if opening else name)
        scan, earlier = self.load(case)
        view = opening.view(scan) if opening else as_served(scan)
        if asked == name:
            self.openings.claim(client, name)
        return case, Open(scan, view, earlier)


def check_name(name: str) -> None:
    """It becomes a file's name."""
    if not name or NOT_IN_FILE_NAMES.search(name):
        raise InputError(f"The name {name!r} cannot be a file's. Leave out a first dot, and any of \\ / : * ? \" < > |")
