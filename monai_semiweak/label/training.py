"""The app's Train button. MONAI Label runs it in a process of its own, which Stop kills."""

from __future__ import annotations

import shutil
import textwrap
from datetime import datetime
from pathlib import Path
from typing import Any

from filelock import FileLock
from monailabel.interfaces.tasks.train import TrainTask
from monailabel.utils.async_tasks.utils import tasks

from monai_semiweak import bundle
from monai_semiweak.atomic import write_text
from monai_semiweak.data.patches.cache import drop_unused
from monai_semiweak.errors import InputError
from monai_semiweak.label.datastore import Studies
from monai_semiweak.label.desk import Desk
from monai_semiweak.log import log_to_console, logger

CUT_SHORT = "its process was ended from outside, perhaps for lack of memory"


class Train(TrainTask):
    """A run joins the models by one rename once it has finished, so the last good one outlives any other end."""

    def __init__(self, desk: Desk, minutes: float) -> None:
        super().__init__("Learns from all annotation and the unlabelled scans, starting from the last model.")
        self.desk, self.workspace, self.minutes = desk, desk.workspace, minutes
        self.scratch, self.cache = self.workspace.root / "training", self.workspace.root / "cache"
        # The file grows by a byte for each percent. Windows cannot replace a file while another process reads it.
        self.progress, self.reason = self.workspace.root / "progress", self.workspace.root / "failure.txt"

    def config(self) -> dict[str, Any]:
        return {"minutes": self.minutes, "method": "auto", "from_scratch": False}

    def stats(self) -> dict[str, Any]:
        """Slicer draws its progress bar from epochs, so percent goes by that name."""
        stats = {"epoch": self._percent(), "total_epochs": 100, "models": len(self.workspace.trained)}
        return stats | ({"failure": failure} if (failure := self.failure()) else {})

    def failure(self) -> str | None:
        """Why the last round gave no model, unless it was stopped or another has begun."""
        task: dict[str, Any] = next(reversed(tasks("train")), {})
        if task.get("status") in ("SUBMITTED", "RUNNING"):
            return None
        if self.reason.is_file():
            return self.reason.read_text(encoding="utf-8")
        if task.get("status") != "ERROR":
            return None
        ended = datetime.fromisoformat(task["end_ts"]).timestamp()
        return None if any(model.stat().st_mtime > ended for model in self.workspace.trained) else CUT_SHORT

    def trouble(self) -> str | None:
        """In one line, what went wrong in the last round."""
        model = self.workspace.model() if self.workspace.trained else None
        if failure := self.failure():
            text = f"Training FAILED, and gave no new model: {failure}"
        elif model and model.plan.failures:
            text = f"Part of the training FAILED: {' '.join(model.plan.failures)}"
        else:
            return None
        return textwrap.shorten(text, 400)

    def __call__(self, request: dict[str, Any], datastore: Studies) -> dict[str, Any]:
        log_to_console()
        # A run that was just stopped takes a moment to die.
        with FileLock(self.workspace.root / "training.lock", timeout=10):
            self.reason.unlink(missing_ok=True)
            try:
                finished = self._round(self.config() | request)
            except Exception as error:
                write_text(self.reason, str(error) if isinstance(error, InputError) else repr(error))
                raise
        logger.info(f"The bundle was moved to {finished}, and is now the server's model.")
        return {"bundle": str(finished)}

    def _round(self, request: dict[str, Any]) -> Path:
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.progress.write_bytes(b"")
        finished, start = self.workspace.next_model, self.progress.stat().st_mtime  # by the disk's own clock
        budget = {"steps": request["steps"]} if request.get("steps") else {"minutes": request["minutes"]}
        run = bundle.train(
            self.desk.refresh().dataset,
            self.scratch / "run",
            device=self.workspace.device,
            cache=self.cache,
            on_step=self._report,
            method=request["method"] or "auto",
            seed=int(finished.name),
            init=None if request["from_scratch"] else self.workspace.latest,
            changes=request.get("changes", {}),
            **budget,
        )
        finished.parent.mkdir(exist_ok=True)
        run.folder.root.rename(finished)
        drop_unused(self.cache, start)
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.progress.write_bytes(b"")
        return finished

    def _report(self, share: float) -> None:
        if (gained := int(100 * share) - self._percent()) > 0:
            with self.progress.open("ab") as file:
                file.write(b"." * gained)

    def _percent(self) -> int:
        return self.progress.stat().st_size if self.progress.is_file() else 0
