"""Training from boxes or points alone."""

import logging

import pytest
import torch

from monai_semiweak.engine.checkpoint import Checkpoint
from monai_semiweak.engine.training.clock import Clock
from monai_semiweak.errors import InputError

STAGES = {"stages": [{"method": "supervised"}, {"method": "self_training"}]}
MARKS = {
    "points": [{"class": "$1/0", "i": 5, "j": 5, "k": 6}, {"class": "<script>", "i": 11, "j": 11, "k": 6}],
    "boxes": [{"class": "$1/0", "i": [1, 9], "j": [1, 9], "k": [2, 10]}],
}


def weaken(runs, kind):
    def edit(manifest):
        marks = {kind: MARKS[kind], f"exhaustive_{kind}": True}
        manifest["cases"] = {name: {"image": own["image"]} | marks for name, own in list(manifest["cases"].items())[:2]}

    runs.edit_data(edit)


def test_points_alone_train_and_resume_without_the_model_and_are_never_scored(runs, tiny_sam):
    weaken(runs, "points")
    options = {"steps": 8, "prompt_model": str(tiny_sam)}
    plan = runs.train("whole", changes=STAGES, **options).plan
    assert (plan.prompt_model, plan.fill_boxes) == ("folder", False)
    assert "model-labelled outlines" in runs["whole"].card.read_text() and str(tiny_sam) not in plan.model_dump_json()
    runs.stop("broken", 0.75, changes=STAGES, **options)
    runs.train("broken", resume=True)
    assert torch.equal(runs.weights("broken"), runs.weights("whole"))
    for scoring in {"holdout": 0.5}, {"folds": 2}:
        with pytest.raises(InputError, match="masks"):
            runs.train("scored", **options, **scoring)


def test_outlining_is_paid_from_the_minutes_and_the_stages_share_the_rest(runs, tiny_sam):
    weaken(runs, "boxes")
    runs.stop("run", 0.11, steps=10, prompt_model=tiny_sam, changes=STAGES)
    state = Checkpoint.load(runs["run"].checkpoint)
    assert state.position.seconds > (seconds := state.position.preparation) > 0
    clock = Clock(state.plan.changed({"budget": {"minutes": 1}}), state.position)
    assert clock.stage_end == pytest.approx(0.975 * (seconds + (60 - seconds) / 2))


def test_with_no_weights_in_reach_boxes_are_filled_and_one_line_says_so(runs, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("monai_semiweak"), "propagate", True)
    weaken(runs, "boxes")
    plan = runs.train("offline", steps=2, plan_only=True).plan
    assert (plan.prompt_model, plan.fill_boxes) == (None, True)
    assert len({record for record in caplog.records if "--prompt-model" in record.message}) == 1
    caplog.clear()
    for option in "prompt_model", "encoder":
        assert runs.train(option, steps=2, plan_only=True, **{option: "none"}).plan == plan
    assert "download" not in caplog.text
    with pytest.raises(InputError, match="could not be downloaded"):
        runs.train("asked", steps=2, prompt_model="facebook/sam2.1-hiera-tiny")


def test_points_alone_are_refused_with_no_weights_in_reach(runs):
    weaken(runs, "points")
    with pytest.raises(InputError, match="promptable model"):
        runs.train("run", steps=2)
