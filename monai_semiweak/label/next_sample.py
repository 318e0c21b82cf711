"""The app's Next Sample button."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from monailabel.interfaces.tasks.strategy import Strategy

from monai_semiweak.active.ranking import Profile, profile, rank
from monai_semiweak.data.dataset import Case
from monai_semiweak.data.manifest.fields import AXES
from monai_semiweak.errors import InputError
from monai_semiweak.label.datastore import Studies
from monai_semiweak.label.workspace import Workspace
from monai_semiweak.log import logger

# The expert waits while scans are looked at, so each model sees only a sample of a large folder.
MAX_NEW_SCANS = 48
DESCRIPTIONS = {
    "diversity": "The slice that best stands for those which no annotated slice resembles.",
    "uncertainty": "As diversity, but favouring slices on which the model sees structures or is unsure.",
    "random": "Any slice that is not annotated.",
}


class NextSlice(Strategy):
    """A slice is offered once, so asking again skips it."""

    def __init__(self, workspace: Workspace, strategy: str) -> None:
        super().__init__(DESCRIPTIONS[strategy])
        self.workspace, self.strategy = workspace, strategy
        self._offered: set[tuple[str, int]] = set()
        self._profiles: dict[Hashable, Profile] = {}

    def __call__(self, request: dict[str, Any], datastore: Studies) -> dict[str, Any] | None:
        if not (images := datastore.images()):
            return None
        cases, seed = self.workspace.dataset(images).cases, len(self.workspace.trained)
        begun = set(datastore.get_labeled_images())
        new = [cases[n] for n in np.random.default_rng(seed).permutation(len(cases)) if cases[n].name not in begun]
        profiles = list(self._look([case for case in cases if case.name in begun] + new[:MAX_NEW_SCANS]))
        for one in rank(profiles, seed, shuffled=self.strategy == "random"):
            if (one.case, one.index) not in self._offered:
                self._offered.add((one.case, one.index))
                axis = AXES[one.axis]
                # Slicer names the volume after PatientID, and shows nothing else of this answer.
                title = f"{one.case} (do slice {axis} {one.index})"
                return {"id": one.case, "axis": axis, "slice": one.index, "PatientID": title}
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
