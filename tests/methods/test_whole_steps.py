from functools import partial

import pytest
import torch

from benchmarks import speed_steps
from benchmarks.speed_row import Setting
from monai_semiweak.engine import precision


@pytest.mark.parametrize("step", [speed_steps.Con2RStep, speed_steps.MeanTaughtStep, speed_steps.DSPStep])
def test_a_whole_step_is_the_equations_written_plainly(step, tmp_path, monkeypatch):
    monkeypatch.setattr(precision, "has_bfloat16", lambda device: False)
    for name, channels in ("ThesisUNet3D", (4, 4)), ("ThesisUNet2D", (4, 4, 4)):
        monkeypatch.setattr(speed_steps, name, partial(getattr(speed_steps, name), channels=channels))
    monkeypatch.setattr(step, "reduced", (6, 24) if step is speed_steps.Con2RStep else (5, 48))
    results = []
    for side in "ours", "baseline":
        row = step(Setting(torch.device("cpu"), tmp_path))
        row.prepare(side)
        results.append(row.results(getattr(row, side)()))
    assert step.difference(*results) < 1e-3
