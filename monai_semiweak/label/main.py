"""The app itself. MONAI Label looks for it in a file of this name."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from monailabel.interfaces.app import MONAILabelApp

from monai_semiweak import __version__
from monai_semiweak.active import STRATEGIES
from monai_semiweak.label.datastore import Studies
from monai_semiweak.label.inference import Propagate, Segment
from monai_semiweak.label.marks import segments_for
from monai_semiweak.label.next_sample import NextSlice
from monai_semiweak.label.training import Train
from monai_semiweak.label.workspace import Workspace


class SemiweakApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, Any]) -> None:
        self.workspace = Workspace(Path(conf["root"]), conf["start"] and Path(conf["start"]), conf["device"])
        description = "Learns from a few annotated slices, and says which to do next."
        labels = segments_for(self.workspace.classes)
        super().__init__(app_dir, studies, conf, "monai_semiweak", description, __version__, labels)

    def init_datastore(self) -> Studies:
        return Studies(Path(self.studies), self.workspace)

    def init_infers(self) -> dict[str, Segment | Propagate]:
        return {"semiweak": Segment(self.workspace), "propagate": Propagate(self.workspace)}

    def init_trainers(self) -> dict[str, Train]:
        return {"semiweak": Train(self.workspace, self.conf["minutes"])}

    def init_strategies(self) -> dict[str, NextSlice]:
        return {strategy: NextSlice(self.workspace, strategy) for strategy in STRATEGIES}

    def infer(self, request: dict[str, Any], datastore: Studies | None = None) -> dict[str, Any]:
        if not Path(request["image"]).is_absolute():  # an upload or a session is a path, and anything else a name
            self.datastore().image(request["image"])
        return super().infer(request, datastore)
