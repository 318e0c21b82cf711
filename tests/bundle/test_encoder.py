"""Runs that take a pretrained encoder's features."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

from monai_semiweak import bundle
from monai_semiweak.annotations import Annotation, Kind
from monai_semiweak.augmentation.spatial import Geometry
from monai_semiweak.data.dataset import Case
from monai_semiweak.data.formats import read_scan
from monai_semiweak.data.patches.cache import cache_cases
from monai_semiweak.data.patches.preprocessing import Normalisation, Preprocessing
from monai_semiweak.data.patches.sampler import Sampler, Sampling
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine.checkpoint import Checkpoint
from monai_semiweak.engine.encoder import Encoding
from monai_semiweak.engine.planning.encoders import SMALL
from monai_semiweak.errors import InputError
from monai_semiweak.pretrained import DINOV2

FEW_TOKENS = {"encoder": {"tokens": 16}}


@pytest.fixture
def pictures(tmp_path):
    """Twelve pictures of a bright square, of which three have masks."""
    rng, cases = np.random.default_rng(0), {}
    (folder := tmp_path / "pictures").mkdir()
    for number in range(12):
        mask = np.roll(np.pad(np.ones((10, 10), np.uint8), 7), rng.integers(-5, 5, 2), (0, 1))
        Image.fromarray(rng.integers(0, 99, (24, 24, 3), np.uint8) + 99 * mask[..., None]).save(
            folder / f"{number}.png"
        )
        cases[f"case{number}"] = {"image": f"{number}.png"}
        if number < 3:
            Image.fromarray(mask).save(folder / f"{number}_mask.png")
            cases[f"case{number}"]["mask"] = f"{number}_mask.png"
    manifest = {"classes": {"square": 1}, "channels": list("rgb"), "cases": cases}
    (folder / "manifest.yaml").write_text(json.dumps(manifest))
    return folder


def assert_the_publishers_features(folder, size):
    from transformers import Dinov2Model

    transformer, image = Encoding.of(str(folder)).build(3).transformer, torch.randn(2, 3, *size)
    transformer.load_dinov2(load_file(folder / "model.safetensors"))
    with torch.no_grad():
        theirs = Dinov2Model.from_pretrained(folder)(image, output_hidden_states=True).hidden_states
        for ours, expected in zip(transformer(image), theirs[1:]):
            torch.testing.assert_close(ours.flatten(2).mT, expected[:, 1:], atol=2e-3, rtol=1e-3)


def test_the_transformer_is_the_publishers(tiny_encoder):
    assert_the_publishers_features(tiny_encoder, (6, 12))


def test_the_real_encoder_is_chosen_for_2d_networks_where_there_is_time(online, pictures, runs):
    assert_the_publishers_features(online(DINOV2), (28, 42))
    runs.changes = {}
    assert runs.train("24 slices", dims=2, plan_only=True).plan.encoder is None
    runs.edit_data(lambda manifest: [manifest["cases"].pop(f"Mustermann{n}") for n in range(4)])
    for name, dims, steps in ("3D", 3, 9000), ("no time", 2, 9), ("2D", 2, 9000):
        plan = runs.train(name, dims=dims, steps=steps, plan_only=True, changes=FEW_TOKENS if name == "2D" else {}).plan
        assert bool(plan.encoder) == (name == "2D")
    runs.data = pictures
    assert runs.train("supervised", method="supervised", plan_only=True).plan.encoder is None
    assert runs.train("none", encoder="none", plan_only=True).plan.encoder is None
    plan = runs.train("auto", plan_only=True, changes=FEW_TOKENS).plan
    assert plan.encoder.model_copy(update={"tokens": SMALL.tokens}) == SMALL


def test_many_small_pieces_do_without_the_encoder(pictures, semiweak, tmp_path):
    for mask in pictures.glob("*_mask.png"):
        Image.fromarray(np.tile(np.pad(np.ones((2, 2), np.uint8), 2), (4, 4))).save(mask)
    result = semiweak("train", pictures, "--out", tmp_path / "run", "--plan-only")
    assert result.exit_code == 0 and "pretrained" not in result.output


def test_offline_a_run_says_so_and_trains_without(pictures, semiweak, tmp_path):
    result = semiweak("train", pictures, "--out", tmp_path / "run", "--plan-only")
    (line,) = [line for line in result.output.splitlines() if "encoder" in line]
    assert result.exit_code == 0 and "without" in line and "--encoder" in line
    assert semiweak("train", pictures, "--out", tmp_path / "asked", "--encoder", DINOV2).exit_code == 1


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_components_are_the_principal_ones_for_any_number_of_channels(channels, tiny_encoder):
    encoder = Encoding.of(str(tiny_encoder)).model_copy(update={"components": 3}).build(channels)
    slices = torch.randn(4, channels, 8, 8, generator=torch.Generator().manual_seed(0))
    features = encoder.describe(slices).flatten(0, 2)
    encoder.fit(features)
    variances = torch.linalg.svdvals((features - features.mean(0)) / features.std(0))[:3].square().flip(0)
    covariance = encoder(slices).movedim(1, 0).flatten(1).cov(correction=0)
    torch.testing.assert_close(covariance, torch.diag(variances / variances.mean()), atol=1e-3, rtol=1e-3)
    assert not torch.equal(encoder(slices), encoder(torch.cat([slices[:, :-1], -slices[:, -1:]], 1)))


def test_a_run_keeps_its_encoder_to_resume_predict_and_fine_tune(runs, tiny_encoder, run_config, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "gone")
    options = {"encoder": folder, "method": "con2r", "steps": 6, "changes": FEW_TOKENS}
    runs.train("whole", **options)
    runs.stop("stopped", 0.5, **options)
    shutil.rmtree(folder)
    runs.train("stopped", resume=True)
    run_config(runs["whole"].plan.with_name("train.json"), dataset_dir=runs.data, output_dir=runs["again"].root)
    assert torch.equal(runs.weights("whole"), runs.weights("stopped"))
    assert str(tmp_path) not in runs["whole"].plan.read_text()

    runs.train("tuned", init=runs["whole"].root, steps=2, folds=2, method="supervised")
    scan = read_scan([runs.data / "images/Mustermann8.nii"])
    whole, tuned, again = (
        bundle.load_model(runs[name].root).predict(scan).image for name in ("whole", "tuned", "again")
    )
    assert len(whole) == 1 + 8 and whole[1:].std() > 0.5 and torch.equal(whole, tuned) and again.shape == whole.shape
    with pytest.raises(InputError, match="cannot change within a run"):
        runs.train("stopped", resume=True, encoder="none", steps=9)


def test_encoding_counts_in_the_budget_and_leaves_out_what_it_cannot_afford(pictures, tiny_encoder, runs, monkeypatch):
    runs.data, runs.changes = pictures, FEW_TOKENS
    monkeypatch.setattr("monai_semiweak.engine.planning.encoders._share", lambda *_: 0.04)
    runs.stop("a", 0, encoder=tiny_encoder, minutes=1, method="supervised")
    assert "to read 6 unlabelled scans" in runs["a"].log.read_text()
    runs.train("b", encoder=tiny_encoder, minutes=0.01, method="supervised")
    position = Checkpoint.load(runs["b"].checkpoint).position
    assert 0 < position.preparation <= position.stage_start


def test_a_wrong_encoder_is_refused_before_training(runs, tiny_encoder, tmp_path):
    other, damaged = (shutil.copytree(tiny_encoder, tmp_path / name) for name in ("other", "damaged"))
    (other / "config.json").write_text('{"model_type": "bert"}')
    (damaged / "model.safetensors").write_bytes(b"half")
    for source, message in (("dino", "neither"), (tmp_path, "no config.json"), (other, "DINOv2"), (damaged, "damaged")):
        with pytest.raises(InputError, match=message):
            runs.train("a", encoder=source, steps=1)
    assert not runs["a"].root.exists()


@pytest.mark.parametrize("patch", [(13, 16), (6, 13, 16)])
def test_features_lie_where_the_image_does(patch, tmp_path):
    ramp = np.tensordot([0.03, 0.1, -0.07], np.indices((20, 61, 64)), 1).astype(np.float32)
    labels = np.pad(np.ones((2, 3, 4), int), [(9, 9), (29, 29), (30, 30)], constant_values=2)
    case = Case("a", lambda: (Scan(np.stack([ramp] * 3), np.eye(4)), Annotation.from_labels(labels, 2)), "a")
    cached = cache_cases([case], Preprocessing((Normalisation("none"),) * 3, "RAS"), tmp_path)
    sampling = Sampling(patch, 4, geometry=Geometry(15, 0.2, mirror_axes=(0, 1)), feature_jitter=0)
    image = Sampler(cached, sampling, {Kind.MASK}, features=2).batch(np.random.default_rng(0)).image[..., 1:-1, 1:-1]
    assert image.std() > 0.2
    torch.testing.assert_close(image[:, 1:], image[:, :1].expand_as(image[:, 1:]), atol=0.01, rtol=0)
