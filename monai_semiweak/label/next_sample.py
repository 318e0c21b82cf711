"""The app's Next Sample button. Slicer names the volume after `PatientID`, and shows nothing else of the answer."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from monailabel.interfaces.tasks.strategy import Strategy

from monai_semiweak.active.ranking import Profile, profile, rank
from monai_semiweak.data.dataset import Case
from monai_semiweak.data.manifest.fields import AXES
from monai_semiweak.data.positions import position_of
from monai_semiweak.errors import InputError
from monai_semiweak.label.datastore import Studies, client_of
from monai_semiweak.label.desk import Desk
from monai_semiweak.log import logger

# The expert waits while scans are looked at, so each model sees only this many annotated scans, and as many others.
MAX_SCANS = 48
MAX_NAMED = 3
DESCRIPTIONS = {
    "diversity": "The slice that best stands for those which no annotated slice resembles.",
    "uncertainty": "As diversity, but favouring slices on which the model sees structures or is unsure.",
    "random": "Any slice that is not annotated.",
}


class NextSlice(Strategy):
    """A slice is offered once, so asking again skips it."""

    def __init__(self, desk: Desk, strategy: str) -> None:
        super().__init__(DESCRIPTIONS[strategy])
        self.desk, self.workspace, self.strategy = desk, desk.workspace, strategy
        self._offered: set[tuple[str, int]] = set()
        self._profiles: dict[Hashable, Profile] = {}

    def __call__(self, request: dict[str, Any], datastore: Studies) -> dict[str, Any] | None:
        if not (project := self.desk.refresh()).entries:
            return None
        cases, seed = {case.name: case for case in project.dataset.cases}, len(self.workspace.trained)
        names, annotated = np.random.default_rng(seed).permutation(sorted(cases)).tolist(), set(project.annotated)
        begun = sorted(
            (name for name in names if name in annotated), key=lambda name: not project.entries[name].overrides
        )
        new = [name for name in names if name not in annotated]
        profiles = list(self._look([cases[name] for name in begun[:MAX_SCANS] + new[:MAX_SCANS]]))
        for one in rank(profiles, seed, shuffled=self.strategy == "random"):
            if (one.case, one.index) not in self._offered:
                self._offered.add((one.case, one.index))
                view = self.desk.hand_out(client_of(request), one.case).view
                position = position_of(view, one.axis, one.index)
                title = f"{one.case} (do {'this picture' if 1 in view.shape else f'the slice at {position}'})"
                return {
                    "id": one.case,
                    "axis": AXES[one.axis],
                    "slice": one.index,
                    "position": position,
                    "PatientID": title,
                }
        skipped, self._offered = self._offered, set()
        return self(request, datastore) if skipped else None

    def _look(self, cases: Sequence[Case]) -> Iterator[Profile]:
        model = self.workspace.predictor() if self.strategy == "uncertainty" else None
        known, self._profiles = self._profiles, {}
        for case in cases:
            key = (case.name, case.signature, model and self.workspace.latest)
            try:
                self._profiles[key] = known.get(key) or profile(case, model)
            except InputError as error:
                logger.warning(f"Left out of the suggestions: {error}")
                continue
            yield self._profiles[key]


class Annotated(Strategy):
    """Brings back earlier work, to look at or to correct."""

    def __init__(self, desk: Desk) -> None:
        super().__init__("Each annotated scan in turn, the last submitted first, or the scan named under Options.")
        self.desk, self._offered = desk, set[str]()

    def info(self) -> dict[str, Any]:
        return super().info() | {"config": {"scan": ""}}

    def __call__(self, request: dict[str, Any], datastore: Studies) -> dict[str, Any] | None:
        annotated = self.desk.refresh().annotated
        if name := str(request.get("scan") or "").strip():
            case = self.desk.find(name)
        elif not annotated:
            raise InputError("No scan is annotated yet. Choose another strategy.")
        else:
            if self._offered.issuperset(annotated):
                self._offered.clear()
            self._offered.add(case := next(case for case in annotated if case not in self._offered))
        view, earlier = self.desk.hand_out(client_of(request), case).view, self.desk.load(case)[1]
        places = [position_of(view, *where) for where in sorted(earlier.slices)]
        if earlier.whole or (places and 1 in view.shape):
            state = "done"
        elif places:
            state = f"done at {', '.join(places[:MAX_NAMED])}" + f" and {len(places) - MAX_NAMED} more" * (
                len(places) > MAX_NAMED
            )
        else:
            state = "nothing done"
        return {"id": case, "PatientID": f"{case} ({state})"}
