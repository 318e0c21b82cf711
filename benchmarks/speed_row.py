"""What a row of the speed table is."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch


@dataclass(frozen=True)
class Setting:
    """`folder` is empty, and this side's own. `full` asks for the thesis's batches and patches."""

    device: torch.device
    folder: Path
    full: bool = False


class Row:
    """One piece of work, done two ways. Each way runs in a process of its own, on inputs made from the same seed.

    Attributes:
        title: the work and its size.
        tolerance: the largest `difference` at which the two ways agree.
    """

    title: str
    tolerance: ClassVar[float] = 1e-3

    def __init__(self, setting: Setting) -> None:
        self.device, self.folder, self.rng = setting.device, setting.folder, np.random.default_rng(0)
        torch.manual_seed(0)

    def prepare(self, side: str) -> None:
        """Whatever `side`, "ours" or "baseline", does once before its work. It is not timed."""

    def ours(self) -> Any:
        raise NotImplementedError

    def results(self, output: Any) -> list[np.ndarray]:
        """What is compared of a side's first output. It is not timed."""
        return [part.detach().float().numpy(force=True) for part in output]

    @staticmethod
    def difference(ours: Sequence[np.ndarray], baseline: Sequence[np.ndarray]) -> float:
        """The largest relative error of any result, by the Euclidean norm."""
        errors = [
            np.linalg.norm(own - other) / np.linalg.norm(other) for own, other in zip(ours, baseline, strict=True)
        ]
        return float(np.max(errors))
