from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RunFolder:
    """A run's files. Whatever can hold an image, a patient's name or a local path is under `private`."""

    root: Path

    @property
    def plan(self) -> Path:
        return self.root / "configs" / "plan.json"

    @property
    def weights(self) -> Path:
        return self.root / "models" / "model.pt"

    @property
    def encoder(self) -> Path:
        """Not a `.pt`, which MONAI Label would offer as a model."""
        return self.root / "models" / "encoder.pth"

    @property
    def metrics(self) -> Path:
        return self.root / "metrics.csv"

    @property
    def private(self) -> Path:
        return self.root / "private"

    @property
    def checkpoint(self) -> Path:
        return self.private / "checkpoint.pt"

    @property
    def outlines(self) -> Path:
        return self.private / "outlines.pt"

    @property
    def cache(self) -> Path:
        return self.private / "cache"

    @property
    def folds(self) -> Path:
        return self.private / "folds"

    @property
    def events(self) -> Path:
        return self.private / "tensorboard"

    @property
    def report(self) -> Path:
        return self.private / "report.html"

    @property
    def card(self) -> Path:
        return self.root / "docs" / "README.md"

    @property
    def log(self) -> Path:
        return self.private / "train.log"
