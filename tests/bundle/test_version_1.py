"""The files in `version_1` were written by the release at commit 1460574, from `ball_data` and `Runs.changes`."""

import shutil
from pathlib import Path

import numpy as np

from monai_semiweak import bundle
from monai_semiweak.data.formats import read_scan
from monai_semiweak.engine.checkpoint import Checkpoint

STORED = Path(__file__).with_name("version_1")


def test_a_finished_run_predicts_as_it_did(ball_data):
    expected = np.load(STORED / "prediction.npy")
    labels = bundle.load_model(STORED / "finished").segment(read_scan([ball_data / "images/Mustermann8.nii"]))
    assert expected.any() and (labels != expected).sum() <= 2  # Another CPU may round a tie the other way.


def test_a_stopped_run_resumes_with_its_own_settings(runs):
    shutil.copytree(STORED / "stopped", runs["a"].root)
    runs["a"].log.touch()
    plan = runs.train("a", resume=True).plan
    assert "Resuming from step 56." in runs["a"].log.read_text()
    assert Checkpoint.load(runs["a"].checkpoint).position.step == 80
    assert (plan.version, plan.background_bias, plan.class_balance, plan.optimiser.adamw_factor) == (2, 4, 0, 1)


def test_pieces_that_version_1_chose_to_remove_are_kept_once_its_plan_is_trained_again(runs):
    plan = bundle.load_model(STORED / "finished").plan.changed({"inference": {"one_piece": [1]}})
    for name, find, expected in ("found", True, ()), ("asked for", False, (1,)):
        plan.changed({"inference": {"find_one_piece": find}}).save(runs.folder / "plan.json")
        assert runs.train(name, plan=runs.folder / "plan.json", steps=2).plan.inference.one_piece == expected
