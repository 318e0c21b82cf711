"""The app's Train button. MONAI Label runs it in a process of its own, which Stop kills."""

from __future__ import annotations

import json
import shutil
from contextlib import suppress
from typing import Any

from filelock import FileLock
from monailabel.interfaces.tasks.train import TrainTask

from monai_semiweak import bundle
from monai_semiweak.atomic import write_text
from monai_semiweak.label.datastore import Studies
from monai_semiweak.label.workspace import Workspace
from monai_semiweak.log import log_to_console, logger


class Train(TrainTask):
    """A run joins the models by one rename once it has finished, so the last good one outlives any other end."""

    def __init__(self, workspace: Workspace, minutes: float) -> None:
        super().__init__("Learns from the submitted slices and the unlabelled scans, starting from the last model.")
        self.workspace, self.minutes = workspace, minutes
        self.scratch = workspace.root / "training"
        self.progress, self._percent = self.scratch / "progress.json", 0

    def config(self) -> dict[str, Any]:
        return {"minutes": self.minutes, "method": "auto", "from_scratch": False}

    def stats(self) -> dict[str, Any]:
        """Slicer draws its progress bar from epochs, so percent goes by that name."""
        percent = 0
        with suppress(FileNotFoundError):
            percent = json.loads(self.progress.read_text())
        return {"epoch": percent, "total_epochs": 100, "models": len(self.workspace.trained)}

    def __call__(self, request: dict[str, Any], datastore: Studies) -> dict[str, Any]:
        log_to_console()
        request = self.config() | request
        budget = {"steps": request["steps"]} if request.get("steps") else {"minutes": request["minutes"]}
        # A run that was just stopped takes a moment to die.
        with FileLock(self.workspace.root / "training.lock", timeout=10):
            shutil.rmtree(self.scratch, ignore_errors=True)
            self._percent, finished = 0, self.workspace.next_model
            run = bundle.train(
                self.workspace.dataset(datastore.images()),
                self.scratch / "run",
                device=self.workspace.device,
                on_step=self._report,
                method=request["method"] or "auto",
                seed=int(finished.name),
                init=None if request["from_scratch"] else self.workspace.latest,
                changes=request.get("changes", {}),
                **budget,
            )
            finished.parent.mkdir(exist_ok=True)
            run.folder.root.rename(finished)
            shutil.rmtree(self.scratch)
        logger.info(f"The bundle was moved to {finished}, and is now the server's model.")
        return {"bundle": str(finished)}

    def _report(self, share: float) -> None:
        if int(100 * share) > self._percent:
            self._percent = int(100 * share)
            write_text(self.progress, json.dumps(self._percent))
