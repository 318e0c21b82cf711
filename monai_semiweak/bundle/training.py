"""Training whose folder is a MONAI Bundle."""

from pathlib import Path
from typing import Any

from monai_semiweak.bundle.files import write_bundle
from monai_semiweak.data.dataset import Dataset
from monai_semiweak.engine.training import run


def train(data: Dataset | Path | str, out: Path | str, **options: Any) -> run.Result:
    """Train a bundle in `out`. `options` are those of `engine.training.run.train`, such as `method` and `minutes`."""
    return run.train(data, out, publish=write_bundle, **options)
