"""Every key of a run's configs is live: an override takes effect, or is refused."""

import json
import shutil
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.networks.nets import SegResNet
from torch import nn

from monai_semiweak.bundle import export_bundle
from monai_semiweak.engine.inference.loading import load_network, load_plan
from monai_semiweak.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")
CASE = "Mustermann8.nii"
SEGRESNET = {"_target_": "SegResNet", "init_filters": 8, "blocks_down": [1, 1], "blocks_up": [1]}


class OwnNetwork(nn.Sequential):
    def __init__(self, in_channels=1, out_channels=2, width=4):
        super().__init__(nn.Conv3d(in_channels, width, 3, padding=1), nn.ReLU(), nn.Conv3d(width, out_channels, 1))


@pytest.fixture
def train(runs, run_config):
    """Through the `train.json` of a tiny run of Con2R, which is called `base`."""
    runs.train("base", method="con2r", steps=4)

    def train(name, source="base", **overrides):
        config = runs[source].plan.with_name("train.json")
        run_config(config, dataset_dir=runs.data, output_dir=runs[name].root, device="cpu", **overrides)
        return load_plan(runs[name].root)

    return train


@pytest.fixture
def predict(finished, ball_data, run_config, tmp_path):
    def predict(root=finished.root, **overrides):
        out = tmp_path / f"labels{len(list(tmp_path.iterdir()))}"
        run_config(
            root / "configs/inference.json", dataset_dir=ball_data / "images" / CASE, output_dir=out, **overrides
        )
        return nib.load(out / CASE).get_fdata()

    return predict


def test_the_config_gives_the_labels_of_the_command(finished, ball_data, predict, semiweak, tmp_path):
    semiweak("predict", finished.root, ball_data / "images" / CASE, "--out", tmp_path / "command")
    labels = predict()
    assert set(np.unique(labels)) == {0, 3, 7}
    assert np.array_equal(labels, nib.load(tmp_path / "command" / CASE).get_fdata())


def test_each_step_of_prediction_can_be_replaced(finished, predict):
    config, usual = json.loads(finished.plan.with_name("inference.json").read_text()), predict()
    darker = [*config["preprocessing"]["transforms"], {"_target_": "ScaleIntensityd", "keys": "image", "maxv": 0.01}]
    assert not np.array_equal(predict(**{"preprocessing#transforms": darker}), usual)
    one_class = [
        *config["postprocessing"]["transforms"],
        {"_target_": "LabelFilterd", "keys": "pred", "applied_labels": [1]},
    ]
    assert np.array_equal(predict(**{"postprocessing#transforms": one_class}), usual * (usual == 3))
    window = list(load_plan(finished.root).sampling.patch)
    stock = {"_target_": "SlidingWindowInferer" if len(window) == 3 else "SliceInferer", "roi_size": window}
    assert 0.9 < (predict(inferer=stock) == usual).mean() <= 1
    assert not predict(inferer="$lambda image, network: torch.zeros(1, 3, *image.shape[2:])").any()
    with pytest.raises(ZeroDivisionError):
        predict(inferer="$1/0")


def test_an_edited_plan_counts_over_the_config(finished, predict, tmp_path):
    root = shutil.copytree(finished.root, tmp_path / "run")
    blind = {"preprocessing": {"normalisation": [{"kind": "fixed", "window": (1e6, 2e6)}]}}
    load_plan(root).changed(blind).save(root / "configs/plan.json")
    assert not np.array_equal(predict(root), predict())


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"outputdir": "x"}, "did you mean --output_dir"),
        ({"overwrite": "nope"}, "true or false"),
        ({"handlers": []}, "no option --handlers"),
        ({"network_def#out_channels": 5}, "does not fit"),
        ({"preprocessing": {"_target_": "LoadImaged", "keys": "image"}}, "starts with ReadScand"),
        ({"postprocessing": "null"}, "labels on the scan's own grid"),
    ],
)
def test_what_prediction_cannot_follow_is_refused(predict, overrides, message):
    with pytest.raises(InputError, match=message):
        predict(**overrides)


def test_both_configs_ask_for_data(finished, run_config):
    for name in "inference.json", "train.json":
        with pytest.raises(InputError, match="--dataset_dir"):
            run_config(finished.plan.with_name(name))


def test_another_network_is_trained_and_then_predicts(train, runs, predict, semiweak, tmp_path):
    train("other", network_def=SEGRESNET | {"use_conv_final": "true"})
    network = load_network(runs["other"].root)
    assert type(network) is SegResNet and network.init_filters == 8 and "con2r" in runs["other"].metrics.read_text()
    assert semiweak("predict", runs["other"].root, runs.data / "images" / CASE, "--out", tmp_path / "a").exit_code == 0
    assert np.array_equal(predict(runs["other"].root), nib.load(tmp_path / "a" / CASE).get_fdata())
    assert train("narrow", **{"network_def#channels": [4, 8]}).network.channels == (4, 8)
    assert train("flat", network_def=SEGRESNET | {"spatial_dims": 2}, steps=2).spatial_dims == 2


def test_a_network_with_prototypes_trains_again_from_its_export(train, runs):
    plan = train("dsp", method="dsp", network_def=SEGRESNET)
    export_bundle(runs["dsp"].root, runs["exported"].root)
    assert plan.network.head == "prototypes" and train("again", "exported").network == plan.network
    assert torch.equal(runs.weights("again"), runs.weights("dsp"))


def test_a_network_that_needs_code_runs_only_through_the_configs(train, runs, predict, tmp_path):
    train("own", network_def={"_target_": OwnNetwork, "width": 6})
    assert runs.weights("own").numel() == 6 * 28 + 3 * 7
    assert predict(runs["own"].root, **{"network_def#_target_": OwnNetwork}).shape
    command = [sys.executable, "-c", "from monai_semiweak.cli import main; main()", "predict", runs["own"].root]
    done = subprocess.run([*command, runs.data / "images", "--out", tmp_path], capture_output=True, text=True)
    assert done.returncode == 1 and "needs code" in done.stderr and "monai.bundle run" in done.stderr


def test_transforms_and_loss_weights_change_the_weights_and_stay_in_the_plan(train, runs):
    noise = {"_target_": "RandGaussianNoised", "keys": "image", "prob": 0.5}
    assert train("same") == load_plan(runs["base"].root)
    assert train("noise", **{"train#preprocessing": noise}).transforms == (noise,)
    assert train("weight", **{"method_options#con2r#weight": 3}).stages[-1].options["weight"] == 3
    assert train("dice", dice_weight=0).dice_weight == 0
    train("noise again", "noise")
    weights = {name: runs.weights(name) for name in ("base", "same", "noise", "noise again", "weight", "dice")}
    assert [name for name, one in weights.items() if torch.equal(one, weights["base"])] == ["base", "same"]
    assert torch.equal(weights["noise"], weights["noise again"])


def test_a_handler_logs_each_step(train, capsys):
    train("logged", **{"train#handlers": [{"_target_": "StatsHandler", "name": "stats"}]})
    assert capsys.readouterr().out.count("Iter:") == 4


def test_what_training_cannot_follow_is_refused(train, runs):
    saver = {"_target_": "CheckpointSaver", "save_dir": ".", "save_dict": {"network": "@network_def"}}
    for overrides, message in [
        ({"train#inferer": {"_target_": "SimpleInferer"}}, "no effect"),
        ({"train#handler": []}, "did you mean --train#handlers"),
        ({"train#handlers": [saver]}, "only describes the network"),
        ({"train#handlers": ["StatsHandler"]}, "attach"),
        ({"train#preprocessing": {"_target_": "RandFlipd", "keys": "image"}}, "away from its annotation"),
        ({"train#preprocessing": "$lambda data: data"}, "_target_"),
        ({"train#trainer#max_epochs": 5}, "no epochs"),
        ({"train#trainer#optimizer": 5}, "optimizer"),
        ({"method_options#con2r#wieght": 2}, "no option 'wieght'"),
        ({"method_options#dsp": {"weight": 2}}, "no effect"),
        ({"network_def": SEGRESNET | {"out_channels": 9}}, "need 3"),
    ]:
        with pytest.raises(InputError, match=message):
            train("refused", **overrides)
    assert not runs["refused"].root.exists()
