import json
import re
import tempfile
from pathlib import Path

import matplotlib
import pytest
import torch
from monai.utils import set_determinism

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs_and_draws(path, tmp_path, monkeypatch, no_reports):
    matplotlib.use("agg")
    import matplotlib.pyplot as plt

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    cells = [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]
    assert not any(cell["outputs"] or cell["execution_count"] for cell in cells)
    source, shortened = re.subn(r"(?m)^STEPS = \d+", "STEPS = 2", "\n".join("".join(cell["source"]) for cell in cells))
    assert shortened == 1
    try:
        with torch.random.fork_rng():
            exec(compile(re.sub(r"(?m)^SPLITS = \d+", "SPLITS = 1", source), str(path), "exec"), {})
        figures = [plt.figure(number) for number in plt.get_fignums()]
        assert figures and all(any(axes.images for axes in figure.axes) for figure in figures)
    finally:
        plt.close("all")
        set_determinism(None)
