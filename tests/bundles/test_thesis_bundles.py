import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from monai.bundle import ConfigWorkflow, verify_metadata, verify_net_in_out

from monai_semiweak.bundle import experiment, load_model, train
from monai_semiweak.data.formats import read_labels, read_scan
from monai_semiweak.data.layouts import scans_in
from monai_semiweak.engine.training.run import HELD_OUT
from monai_semiweak.errors import InputError

ONE_RATE = {"adamw_factor": 1}
BUNDLES = Path(__file__).parents[2] / "bundles"
DATA = {
    "con2r_brats": "brats",
    "con2r_retouch": "retouch",
    "mean_taught_retouch": "retouch",
    "dsp_openorganelle": "openorganelle",
}
NO_JITTER = dict.fromkeys(("brightness", "contrast", "shift", "gamma", "sharpness", "shading", "noise"), 0)
CHAPTER_5 = {
    "network.name": "ThesisUNet3D",
    "network.channels": [64, 128, 256, 256],
    "optimiser": {"name": "sgd", "learning_rate": 0.01, "weight_decay": 1e-5, "schedule": "constant"} | ONE_RATE,
    "sampling.batch_size": 2,
    "sampling.geometry.mirror_axes": [0, 1],
    "sampling.jitter": NO_JITTER,
    "strong.jitter": NO_JITTER | {"brightness": 1, "sharpness": 1},
    "strong.cutout_size": 16,
}
# Steps are 100 epochs a stage, over 4 brains, 2 OCT volumes with 12 B-scans, and 3 crops with 18 slices.
THESIS = {
    "con2r_brats": CHAPTER_5
    | {
        "preprocessing.size": [155, 110, 110],
        "sampling.patch": [32, 110, 110],
        "stages": {"supervised": {}, "con2r": {"num_samples": 3375, "receptive_size": [32] * 3, "alpha": 0.2}},
        "budget.steps": 2 * 100 * 2,
    },
    "con2r_retouch": CHAPTER_5
    | {
        "preprocessing.size": [49, 160, 160],
        "sampling.patch": [16, 160, 160],
        "stages": {"supervised": {}, "con2r": {"num_samples": 1728, "receptive_size": [16] * 3, "alpha": 0.2}},
        "budget.steps": 2 * 100 * 1,
    },
    "mean_taught_retouch": {
        "preprocessing.flatten_axis": 1,
        "preprocessing.size": [None, 200, 200],
        "network.name": "ThesisUNet2D",
        "network.head": "hidden",
        "optimiser": {"name": "sgd", "learning_rate": 0.01, "weight_decay": 0, "schedule": "step"} | ONE_RATE,
        "sampling.patch": [200, 200],
        "sampling.batch_size": 10,
        "sampling.geometry.mirror_axes": [1],
        "sampling.jitter": NO_JITTER | {"brightness": 0.1, "contrast": 0.1},
        "strong.jitter": NO_JITTER | {"brightness": 0.4, "contrast": 0.4},
        "stages": {"mean_taught": {"decay": 0.5}},
        "budget.steps": 100 * 2,
    },
    "dsp_openorganelle": {
        "network.name": "ThesisUNet2D",
        "network.head": "prototypes",
        "optimiser": {"name": "adamw", "learning_rate": 6e-5, "weight_decay": 0.01, "schedule": "constant"} | ONE_RATE,
        "sampling.batch_size": 16,
        "sampling.geometry.mirror_axes": [0, 1],
        "sampling.geometry.transpose": True,
        "sampling.jitter": NO_JITTER | {"brightness": 0.2, "contrast": 0.2},
        "strong.jitter": NO_JITTER | {"brightness": 0.4, "contrast": 0.4},
        "strong.cutouts": 9,
        "strong.cutout_size": 32,
        "strong.cutout_prob": 0.5,
        "stages": {"supervised": {}, "dsp": {"weight": 0.1, "pseudo_label_weight": 1}},
        "budget.steps": 2 * 100 * 2,
    },
}
EVERYWHERE = {"dice_weight": 0, "validations": 10, "sampling.geometry.rotation": 0, "sampling.geometry.zoom": 0}
EVERYWHERE |= {"inference.turns": 0, "inference.mirror_axes": [], "inference.find_one_piece": False}


def workflow(name, config, **overrides):
    kind = "train" if config == "train.json" else "inference"
    made = ConfigWorkflow(str(BUNDLES / name / config), workflow_type=kind, logging_file=False, **overrides)
    made.initialize()
    return made


def run(name, config="train.json", **overrides):
    """Raises what the bundle raised, without MONAI's wrapping."""
    try:
        overrides = {key: str(value) if isinstance(value, Path) else value for key, value in overrides.items()}
        return workflow(name, config, **overrides).run()[-1]
    except RuntimeError as error:
        while error.__cause__ and not isinstance(error, InputError):
            error = error.__cause__
        raise error from None


def on_download(name, request):
    """The generated OCT volumes have too few B-scans for the default budget."""
    return {"dataset_dir": request.getfixturevalue(DATA[name])} | ({"slices": 6} if "retouch" in name else {})


@pytest.fixture
def planning_only(monkeypatch):
    monkeypatch.setattr(experiment, "train", partial(train, plan_only=True))
    monkeypatch.setattr(experiment, "forecast_hours", lambda plan, device: 0)


@pytest.mark.parametrize("name", DATA)
def test_metadata_follows_the_schema(name, shared_data):
    schema = shared_data / "formats" / "meta_schema_20240725.json"
    verify_metadata(meta_file=str(BUNDLES / name / "configs/metadata.json"), filepath=str(schema))


@pytest.mark.parametrize("name", DATA)
def test_network_and_properties(name):
    configs = BUNDLES / name / "configs"
    verify_net_in_out("network_def", str(configs / "metadata.json"), str(configs / "inference.json"), device="cpu")
    assert workflow(name, "train.json").check_properties() == []
    assert workflow(name, "configs/inference.json").check_properties() == []
    assert "ships no weights" in (BUNDLES / name / "docs/README.md").read_text("utf-8")


@pytest.mark.parametrize("name", DATA)
def test_settings_are_the_thesiss(name, request, tmp_path, planning_only):
    plan = run(name, output_dir=tmp_path / "run", **on_download(name, request)).plan
    planned = plan.model_dump(mode="json") | {"stages": {stage.method: stage.options for stage in plan.stages}}
    for path, expected in (THESIS[name] | EVERYWHERE).items():
        value = planned
        for key in path.split("."):
            value = value[key]
        assert value == expected, path
    described = workflow(name, "configs/inference.json").network_def
    described.load_state_dict(plan.build_network().state_dict())


def test_the_thesiss_protocols():
    protocols = [workflow(name, "train.json").train_dataset for name in DATA]
    assert [(one.validation, one.test) for one in protocols] == [(0.25, 0.25), (5, 5), (5, 5), (0.22, 0.22)]
    assert [(one.slices, one.acr) for one in protocols] == [(24, None)] * 3 + [(None, 8)]
    assert [set(one.weak) for one in protocols] == [set(), set(), {"image"}, {"box", "point", "image", "unlabelled"}]


@pytest.mark.parametrize("name", DATA)
def test_train_segment_and_score_a_download(name, request, tmp_path, no_reports):
    """With the thesis's settings, but a narrow network on small images."""
    patch = [6, 16, 16] if "con2r" in name else [24, 24]
    changes = {"network": {"channels": [8, 8]}, "sampling": {"patch": patch}, "inference": {"window": patch}}
    changes |= {"validations": 1, "preprocessing": {"size": [None, 24, 24]}}
    data, out = on_download(name, request), tmp_path / "run"
    result = run(name, output_dir=out, steps=2, changes=changes, **data)
    assert run(name, "configs/evaluate.json", run_dir=out).dice == result.scores[HELD_OUT].dice

    images = data["dataset_dir"] if name == "con2r_brats" else request.getfixturevalue("retouch")
    images = next(images.glob("*TestSet*"), images)
    files = run(name, "configs/inference.json", run_dir=out, dataset_dir=images, output_dir=tmp_path / "labels")
    scans, model = scans_in(images, len(result.plan.channels)), load_model(out)
    assert [file.name.split(".")[0] for file in files] == list(scans)
    scan = read_scan(next(iter(scans.values())))
    assert np.array_equal(read_labels(files[0], scan, model.plan.classes), model.segment(scan))


@pytest.mark.parametrize("setting", ["thesis", "small"])
def test_con2r_trains_on_another_network_with_another_weight(setting, brats, tmp_path, no_reports):
    network = {"_target_": "SegResNet", "blocks_down": [1, 1], "blocks_up": [1]}
    small = {"sampling": {"patch": [8] * 3}, "inference": {"window": [16] * 3}, "preprocessing": {"size": [None] * 3}}
    options = {"network_def": network | {"spatial_dims": 3}, "method_options#con2r#weight": 2, "changes": small}
    result = run("con2r_brats", dataset_dir=brats, output_dir=tmp_path / "run", setting=setting, steps=2, **options)
    assert type(load_model(result.folder.root).network).__name__ == "SegResNet"
    assert result.plan.stages[-1].options["weight"] == 2 and "con2r" in result.folder.metrics.read_text()


@pytest.mark.parametrize("name", DATA)
@pytest.mark.parametrize("setting", ["thesis", "small"])
def test_a_config_shows_what_its_setting_does(name, setting):
    experiment = workflow(name, "train.json", setting=setting).trainer
    options = experiment.choices.options(experiment._usual_choices(), {})
    assert "network" not in options and not options["changes"] and not any(options["method_options"].values())


def test_scoring_other_data_leaves_out_the_patients_that_were_seen(retouch, tmp_path, no_reports):
    out = tmp_path / "run"
    run("mean_taught_retouch", dataset_dir=retouch, output_dir=out, slices=3, setting="small", steps=2)
    score = partial(run, "mean_taught_retouch", "configs/evaluate.json", run_dir=out)
    assert score(dataset_dir=retouch).patients == 5 + 2
    (out / "private/experiment.json").unlink()
    with pytest.raises(InputError, match="which patients"):
        score()


def test_the_documented_command_runs_on_phantoms(tmp_path):
    before = sorted(BUNDLES.rglob("*"))
    command = [sys.executable, "-m", "monai.bundle", "run", "--config_file", BUNDLES / "con2r_brats/train.json"]
    done = subprocess.run([*command, "--steps", "2"], cwd=tmp_path, capture_output=True, text=True)
    said = done.stdout + done.stderr
    assert done.returncode == 0 and "PHANTOMS ONLY" in said and "ERROR" not in said, said
    [out] = (tmp_path / "runs").iterdir()
    assert "phantoms" in out.name and "PHANTOMS ONLY" in (out / "docs/README.md").read_text("utf-8")
    assert sorted(BUNDLES.rglob("*")) == before


@pytest.mark.parametrize(
    ("name", "channel", "flatten_axis"),
    [("con2r_retouch", "OCT", None), ("mean_taught_retouch", "OCT", 1), ("dsp_openorganelle", "EM", None)],
)
def test_each_bundle_has_its_own_phantoms(name, channel, flatten_axis, tmp_path, monkeypatch, planning_only):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(experiment, "PHANTOM_CASES", 12)
    plan = run(name).plan
    assert (plan.channels, plan.preprocessing.flatten_axis) == ((channel,), flatten_axis)
    assert plan.network.name == "LightUNet" and "PHANTOMS ONLY" in plan.note


def test_overrides_choose_the_baseline_annotation_and_cell(
    retouch, openorganelle, tmp_path, monkeypatch, planning_only
):
    monkeypatch.chdir(tmp_path)
    boxed = run("mean_taught_retouch", dataset_dir=retouch, method="mlds", slices=3, strongest="box", split=2)
    assert (boxed.plan.method, boxed.plan.fill_boxes, boxed.plan.seed) == ("mlds", True, 2)
    assert boxed.plan.sampling.batch_size == 16
    first, second = (
        run("dsp_openorganelle", dataset_dir=openorganelle, cell="Macrophage-2", weak=("box", "point")) for _ in "12"
    )
    assert len(first.plan.classes.foreground) == 8 and first.folder != second.folder
    assert json.loads((first.folder.private / "experiment.json").read_text())["protocol"]["weak"] == ["box", "point"]


def test_resuming_keeps_the_protocol_and_a_slow_machine_is_told(brats, tmp_path, monkeypatch, planning_only):
    monkeypatch.setattr(experiment, "forecast_hours", lambda plan, device: 72)
    options = {"dataset_dir": brats, "output_dir": tmp_path / "run"}
    result = run("con2r_brats", **options)
    said = result.folder.log.read_text("utf-8")
    assert "about 3 days" in said and "--setting small" in said
    assert run("con2r_brats", resume="true", **options).plan == result.plan
    with pytest.raises(InputError, match="this run has slices 24, not 12"):
        run("con2r_brats", resume=True, slices=12, **options)


@pytest.mark.parametrize(
    ("config", "overrides", "message"),
    [
        ("train.json", {"dataset_dir": "nowhere"}, "nowhere does not exist"),
        ("train.json", {"dataset_dir": "."}, "holds no manifest"),
        ("train.json", {"dataset_dir": ""}, "dataset_dir"),
        ("train.json", {"dataset_dir": True}, "dataset_dir"),
        ("train.json", {"datset_dir": "."}, "did you mean --dataset_dir"),
        ("train.json", {"method": "con2"}, "unknown method"),
        ("train.json", {"setting": "tiny"}, "setting"),
        ("train.json", {"epochs": 5}, "--epochs counts only"),
        ("train.json", {"network_def#channels": [8, 8]}, "network_def is disabled"),
        ("train.json", {"inferer": "$1/0"}, "no option --inferer"),
        ("configs/inference.json", {"inferer": "$1/0"}, "no effect"),
        ("train.json", {"weak": "circles"}, "circles"),
        ("train.json", {"vendor": "Cirrus"}, "--dataset_dir"),
        ("train.json", {"dataset_dir": ".", "vendor": "Zeiss"}, "not Zeiss"),
        ("configs/inference.json", {"dataset_dir": "."}, "ships no weights"),
        ("configs/evaluate.json", {}, "ships no weights"),
    ],
)
def test_a_mistake_is_an_error_and_writes_nothing(config, overrides, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        run("mean_taught_retouch", config, **overrides)
    assert not any(tmp_path.iterdir())
