import json
import shutil
from pathlib import Path

import monai.bundle
import pytest
import torch
from click.testing import CliRunner

from monai_semiweak import bundle
from monai_semiweak.cli import main
from monai_semiweak.engine.inference.loading import load_plan
from monai_semiweak.engine.run_folder import RunFolder


class Stop(Exception):
    pass


class Runs:
    """Short runs of a tiny network on `ball_data`, each in a folder of its own name."""

    changes = {
        "network": {"channels": (4, 16), "strides": ((2, 2, 2),)},
        "sampling": {"patch": (8, 8, 8), "batch_size": 2},
        "strong": {"cutout_size": (2, 2, 2)},
        "inference": {"window": (16, 16, 16)},
    }

    def __init__(self, data, folder):
        self.data, self.folder = data, folder

    def __getitem__(self, name):
        return RunFolder(self.folder / name)

    def train(self, name, **options):
        changes = ({} if self[name].plan.is_file() else self.changes) | options.pop("changes", {})
        return bundle.train(self.data, self.folder / name, device="cpu", changes=changes, **options)

    def stop(self, name, at, **options):
        def on_step(progress):
            if progress >= at:
                raise Stop

        with pytest.raises(Stop):
            self.train(name, on_step=on_step, **options)

    def weights(self, name):
        stored = torch.load(self[name].weights, weights_only=True)
        return torch.cat([tensor.flatten().double() for tensor in stored.values()])

    def edit_plan(self, name, changes):
        load_plan(self[name].root).changed(changes).save(self[name].plan)

    def edit_data(self, edit):
        self.data = shutil.copytree(self.data, self.folder / "edited")
        manifest = json.loads((self.data / "manifest.yaml").read_text())
        edit(manifest)
        (self.data / "manifest.yaml").write_text(json.dumps(manifest))


@pytest.fixture
def runs(ball_data, tmp_path, monkeypatch):
    # Drawing the report takes longer than such a run. `finished` has a real one.
    monkeypatch.setattr("monai_semiweak.engine.training.report.write_report", lambda *_, **__: None)
    return Runs(ball_data, tmp_path)


@pytest.fixture(scope="session")
def semiweak():
    return lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A folder with a random DINOv2, as its publisher's library saves one."""
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 3, "num_attention_heads": 2, "patch_size": 2, "image_size": 8}
    model, folder = Dinov2Model(Dinov2Config(**sizes, mlp_ratio=2)), tmp_path_factory.mktemp("encoder")
    for weight in model.parameters():
        weight.data += 0.3 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def run_config():
    """Runs a config, and raises what the bundle raised, without MONAI's wrapping."""

    def run(config, **overrides):
        overrides = {key: str(value) if isinstance(value, Path) else value for key, value in overrides.items()}
        try:
            return monai.bundle.run(config_file=str(config), **overrides)
        except RuntimeError as error:
            while error.__cause__ and type(error).__name__ != "InputError":  # An export's scripts have their own.
                error = error.__cause__
            raise error from None

    return run


@pytest.fixture(scope="session")
def finished(ball_data, tmp_path_factory, semiweak):
    """A run of the planner's, with smaller batches, which has learned the balls. Tests leave it as it is."""
    out = tmp_path_factory.mktemp("finished") / "my run"
    options = "--steps", 90, "--method", "self_training", "--holdout", 0.35, "--validation", 0.1, "--plan-only"
    semiweak("train", ball_data, "--out", out, *options, "--device", "cpu")
    Runs(ball_data, out.parent).edit_plan(out.name, {"sampling": {"batch_size": 4}})
    result = semiweak("train", ball_data, "--out", out, "--resume", "--device", "cpu")
    assert result.exit_code == 0, result.output
    return RunFolder(out)
