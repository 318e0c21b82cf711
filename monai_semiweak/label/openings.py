"""Which scan each Slicer has open.

Slicer submits under the name that a scan had as it loaded, but uploads under the name that it has now. So after a
rename, the name on a label may be another patient's. What gives that away is an upload that nothing has referred to.
"""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError
from monai_semiweak.label.viewing import LabelGrid, fingerprint
from monai_semiweak.label.workspace import read_record, write_record


@dataclass(frozen=True)
class Opening:
    """A case as Slicer shows it. It is `unclaimed` from its upload until a request comes under the same name.

    `reverses` says that Slicer counts k from the other end than the case's file does.
    """

    case: str
    shape: list[int]
    affine: list[list[float]]
    fingerprint: str
    unclaimed: bool
    reverses: bool = False

    def view(self, scan: Scan) -> Scan:
        if fingerprint(scan) != self.fingerprint:
            raise InputError(f"The scan {self.case!r} was replaced on the server after you opened it. Open it again.")
        return Scan(scan.voxels, np.array(self.affine))

    def fits(self, label: LabelGrid) -> bool:
        return label.fits(tuple(self.shape), np.array(self.affine))


class Openings:
    """For each client, its names for scans, oldest first.

    Slicer outlives a restart of the server, so the last scan that it opened is kept in a file, with unclaimed uploads.
    """

    def __init__(self, file: Path) -> None:
        self.file = file
        clients = read_record(file)["clients"] if file.is_file() else {}
        self._clients = {
            client: {name: Opening(**one) for name, one in opened.items() if one["unclaimed"] or name == [*opened][-1]}
            for client, opened in clients.items()
        }

    def note(self, client: str, name: str, case: str, view: Scan, *, uploaded: bool, reverses: bool = False) -> None:
        opened = self._clients.setdefault(client, {})
        opened.pop(name, None)
        opened[name] = Opening(case, list(view.shape), view.affine.tolist(), fingerprint(view), uploaded, reverses)
        self._save()

    def get(self, client: str, name: str) -> Opening | None:
        return self._clients.get(client, {}).get(name)

    def rivals(self, client: str, name: str) -> dict[str, Opening]:
        """The uploads that a request under this name could really be about."""
        opened = self._clients.get(client, {})
        names = list(opened)
        later = names[names.index(name) + 1 :] if name in opened else names
        return {other: opened[other] for other in reversed(later) if opened[other].unclaimed}

    def claim(self, client: str, name: str) -> None:
        if (opening := self.get(client, name)) and opening.unclaimed:
            self._clients[client][name] = replace(opening, unclaimed=False)
            self._save()

    def _save(self) -> None:
        clients = {
            client: {name: asdict(one) for name, one in opened.items()} for client, opened in self._clients.items()
        }
        write_record(self.file, {"clients": clients})
