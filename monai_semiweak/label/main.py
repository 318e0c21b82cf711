"""The app itself. MONAI Label looks for it in a file of this name."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import monai_semiweak.label  # isort: skip  # MONAI Label runs this file by itself, and cannot be imported before it

from monailabel.interfaces.app import MONAILabelApp

from monai_semiweak.active import STRATEGIES
from monai_semiweak.errors import InputError
from monai_semiweak.label.clicks import Click
from monai_semiweak.label.datastore import ORIGINAL, Studies
from monai_semiweak.label.desk import Desk
from monai_semiweak.label.inference import Propagate, Segment
from monai_semiweak.label.marks import segments_for
from monai_semiweak.label.next_sample import Annotated, NextSlice
from monai_semiweak.label.training import Train
from monai_semiweak.label.workspace import Workspace
from monai_semiweak.log import logger

NAME = "monai_semiweak"


class SemiweakApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, Any]) -> None:
        workspace = Workspace(Path(conf["root"]), conf["start"] and Path(conf["start"]), conf["device"])
        self.desk = Desk(Path(studies), workspace)
        self.click = Click(self.desk, conf["prompt_model"])
        self.trainer = Train(self.desk, conf["minutes"])
        description = "Learns from a few annotated slices, and says which to do next."
        labels = segments_for(workspace.classes)
        super().__init__(app_dir, studies, conf, NAME, description, monai_semiweak.__version__, labels)

    def init_datastore(self) -> Studies:
        return Studies(self.desk)

    def init_infers(self) -> dict[str, Segment | Propagate | Click]:
        return {"semiweak": Segment(self.desk), "propagate": Propagate(self.desk), "click": self.click}

    def init_trainers(self) -> dict[str, Train]:
        return {"semiweak": self.trainer}

    def init_strategies(self) -> dict[str, NextSlice | Annotated]:
        return {
            **{strategy: NextSlice(self.desk, strategy) for strategy in STRATEGIES},
            "annotated": Annotated(self.desk),
        }

    def info(self) -> dict[str, Any]:
        """Slicer fills its bar however a round ends. It then asks for this, and of it shows the app's name."""
        return super().info() | {"name": self.trainer.trouble() or NAME}

    def next_sample(self, request: dict[str, Any]) -> dict[str, Any]:
        sample = super().next_sample(request)
        if sample and self.trainer.failure():
            sample["PatientID"] = f"{sample['PatientID'][:-1]}; the last training FAILED)"
        return sample

    def infer(self, request: dict[str, Any], datastore: Studies | None = None) -> dict[str, Any]:
        """MONAI Label's own would put a file in the place of the scan's name, which says what it has annotated."""
        if not (task := self._infers.get(request.get("model"))):
            raise InputError(f"There is no model called {request.get('model')!r}. Use {' or '.join(self._infers)}.")
        if task is self.click and not task.is_valid():
            raise InputError("The server was started with --prompt-model none, so it answers no clicks.")
        case = None if Path(request["image"]).is_absolute() else request["image"]
        file, params = task(request | {"case": case})
        tag = request.get("label_tag", ORIGINAL)
        if case and request.get("save_label"):
            return {
                "label": self.datastore().save_label(case, file, tag, params),
                "tag": tag,
                "file": file,
                "params": params,
            }
        return {"label": file, "tag": tag, "file": file, "params": params}

    def train(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            return super().train(request)
        except InputError as error:
            if self._server_mode:
                raise
            logger.error(f"The round failed: {error}")  # in the round's own process, which would print a traceback
            raise SystemExit(1) from None
