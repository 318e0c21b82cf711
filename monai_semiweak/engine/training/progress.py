"""What a run tells of itself as it goes: a progress bar, `metrics.csv` and TensorBoard events."""

import csv
import importlib.util
import io
import logging
import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from tqdm import tqdm

from monai_semiweak.atomic import write_text
from monai_semiweak.engine.training.clock import Clock
from monai_semiweak.errors import InputError
from monai_semiweak.log import logger

ROWS = 200
NOT_CURVES = ("step", "seconds", "stage", "method")


class Diverged(InputError):
    def __init__(self, step: int) -> None:
        super().__init__(
            f"the loss is not a number by step {step}. Any earlier checkpoint is whole: lower "
            "optimiser.learning_rate in the run's configs/plan.json, and add --resume"
        )


class Progress:
    """Averages the named losses into about `ROWS` rows of `history`. Only closing a row waits for the device."""

    def __init__(self, clock: Clock, history: list[dict[str, Any]], table: Path, events: Path) -> None:
        self.clock, self.history, self.table = clock, history, table
        self._losses: defaultdict[str, list[torch.Tensor]] = defaultdict(list)
        self._learning_rate = 0.0
        self._row, self._tenth = int(clock.run_progress * ROWS), int(clock.run_progress * 10)
        layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}"
        self._bar = tqdm(total=1, initial=clock.run_progress, bar_format=layout, disable=None, leave=False, smoothing=0)
        self._events = None
        if importlib.util.find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            self._events = SummaryWriter(str(events), purge_step=clock.position.step + 1)

    def record(self, losses: Mapping[str, torch.Tensor], learning_rate: float) -> None:
        for name, loss in losses.items():
            self._losses[name].append(loss)
        self._learning_rate = learning_rate
        progress = self.clock.run_progress
        self._bar.update(progress - self._bar.n)
        if int(progress * ROWS) > self._row:
            self._row = int(progress * ROWS)
            self.close_row()

    def close_row(self) -> None:
        if not self._losses:
            return
        position = self.clock.position
        means = {name: torch.stack(losses).float().mean().item() for name, losses in self._losses.items()}
        self._losses.clear()
        if not all(map(math.isfinite, means.values())):
            raise Diverged(position.step)
        method = self.clock.plan.stages[position.stage].method
        self.history.append(
            dict(zip(NOT_CURVES, (position.step, round(self.clock.seconds, 2), position.stage + 1, method)))
        )
        self.add({"learning_rate": self._learning_rate, "loss": sum(means.values())} | means)
        self._bar.set_description_str(method, refresh=False)
        self._bar.set_postfix_str(f"step {position.step}, loss {sum(means.values()):.3f}", refresh=False)

    def add(self, values: Mapping[str, float]) -> None:
        """More columns for the last row."""
        self.history[-1].update({name: float(f"{value:.6g}") for name, value in values.items()})
        if self._events:
            for name, value in values.items():
                self._events.add_scalar(name, value, self.clock.position.step)

    def say(self) -> None:
        """The last row: into the log, and onto the screen every tenth of the way if there is no bar to look at."""
        row, progress = self.history[-1], self.clock.run_progress
        method = row["method"].replace("_", "-")
        line = f"Step {row['step']}, {progress:.0%} of the budget: {method}, error (loss) {row['loss']:.3f}"
        if "validation_miou" in row:
            line += f", overlap on the validation cases (mIoU) {100 * row['validation_miou']:.1f}"
        tenth = int(progress * 10)
        logger.log(logging.INFO if self._bar.disable and tenth > self._tenth else logging.DEBUG, line)
        self._tenth = tenth

    def write(self) -> None:
        text = io.StringIO()
        columns = list(dict.fromkeys(name for row in self.history for name in row))
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(self.history)
        write_text(self.table, text.getvalue())

    def close(self) -> None:
        self._bar.close()
        if self._events:
            self._events.close()
