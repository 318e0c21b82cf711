"""What no file can tell, and so its owner must."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from monai_semiweak.errors import InputError


@dataclass(frozen=True)
class Answers:
    """The options of `semiweak draft`. `ask` puts a question to the user, perhaps with choices; "" is no answer."""

    classes: str | None = None
    slices: str | None = None
    boxes: str | None = None
    axis: str | None = None
    priority: str | None = None
    spacing: str | None = None
    first_frame: str | None = None
    alignment: str | None = None
    corrections: Sequence[Path] = ()
    ask: Callable[[str, Sequence[str]], str] = lambda question, choices: ""

    @property
    def millimetres(self) -> list[float] | None:
        if self.spacing is None:
            return None
        numbers = re.split(r"\s*[,;x\s]\s*", self.spacing.strip())
        if len(numbers) not in (2, 3) or not all(re.fullmatch(r"\d*\.?\d+", n) and float(n) for n in numbers):
            raise InputError(f"--spacing {self.spacing} is not understood. Write millimetres as in 0.5,0.5,2.")
        return list(map(float, numbers))


def items_of(text: str | None) -> list[str]:
    return [item.strip() for item in re.split("[,;]", text or "") if item.strip()]
