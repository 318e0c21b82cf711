import shutil

import pytest
import torch

from monai_semiweak.bundle import load_model
from monai_semiweak.engine.checkpoint import Checkpoint
from monai_semiweak.errors import InputError


@pytest.mark.parametrize("method", ["pseudo_label", "mean_taught", "con2r", "dsp"])
def test_a_run_stopped_in_each_stage_ends_like_an_unbroken_one(runs, method):
    options = {"steps": 14, "method": method, "validation": 0.2, "resume": True}
    runs.train("whole", **options)
    for at in 0.25, 0.7, 1:
        runs.stop("broken", at, **options)
        assert not runs["broken"].weights.exists()
    runs.train("broken", resume=True)
    assert torch.equal(runs.weights("whole"), runs.weights("broken"))
    whole, broken = (Checkpoint.load(runs[name].checkpoint).history for name in ("whole", "broken"))
    assert [row | {"seconds": 0} for row in whole] == [row | {"seconds": 0} for row in broken]
    log = runs["broken"].log.read_text()
    assert "starts afresh" in log and "Resuming from step 3." in log


def test_a_finished_run_is_left_alone_until_its_budget_grows(runs):
    runs.train("a", steps=10)
    before, plan = runs.weights("a"), runs["a"].plan.read_bytes()
    for budget in {}, {"steps": 10}, {"steps": 5}:
        runs.train("a", resume=True, on_step=pytest.fail, **budget)
    assert runs["a"].plan.read_bytes() == plan

    runs.stop("a", 0.8, resume=True, steps=20)
    assert torch.equal(runs.weights("a"), before) and load_model(runs["a"].root)
    with pytest.raises(InputError, match="already taken 16 steps"):
        runs.train("a", resume=True, steps=10)
    assert runs.train("a", resume=True).plan.budget.steps == 20
    assert Checkpoint.load(runs["a"].checkpoint).position.step == 20 and not torch.equal(runs.weights("a"), before)


def test_fewer_minutes_do_not_extend_a_finished_run(runs):
    runs.train("a", steps=2)
    runs.edit_plan("a", {"budget": {"minutes": 10}})
    state = Checkpoint.load(runs["a"].checkpoint)
    state.plan = load_model(runs["a"].root).plan
    state.save(runs["a"].checkpoint)
    runs.train("a", resume=True, minutes=9, on_step=pytest.fail)
    runs.stop("a", 0, resume=True, minutes=11)


def test_plan_only_writes_a_plan_whose_edits_are_run(runs):
    runs.train("a", steps=3, plan_only=True, on_step=pytest.fail)
    with pytest.raises(InputError, match="no weights yet"):
        load_model(runs["a"].root)
    runs.edit_plan("a", {"network": {"channels": (6, 12)}, "stages": [{"method": "mlds"}]})
    runs.train("a", resume=True)
    assert load_model(runs["a"].root).network.feature_channels == [12, 6]
    assert "deep_supervision" in runs["a"].metrics.read_text()


def test_edits_to_a_begun_run_take_effect_or_are_refused(runs):
    runs.stop("a", 0.7, steps=10, method="con2r")
    for name in "decay", "network", "head":
        shutil.copytree(runs["a"].root, runs[name].root)
    runs.edit_plan("decay", {"optimiser": {"weight_decay": 50}})
    for name in "a", "decay":
        runs.train(name, resume=True)
    assert runs.weights("decay").abs().sum() < runs.weights("a").abs().sum()

    runs.edit_plan("network", {"network": {"channels": (6, 12)}})
    runs.edit_plan(
        "head", {"stages": [{"method": "supervised"}, {"method": "con2r", "options": {"embedding_size": 5}}]}
    )
    for name, options, words in ("network", {}, "cannot change"), ("head", {}, "not fit"), ("a", {"seed": 4}, "seed 0"):
        with pytest.raises(InputError, match=words):
            runs.train(name, resume=True, **options)


def test_changed_data_never_moves_a_trained_patient_into_the_score(runs):
    runs.stop("a", 0.5, steps=4)
    runs.edit_data(lambda manifest: manifest.update(validation=["Mustermann2"]))
    with pytest.raises(InputError, match="Mustermann2, which it has trained on"):
        runs.train("a", resume=True)


def test_a_damaged_or_newer_checkpoint_is_named(runs):
    runs.stop("a", 0.5, steps=4)
    path = runs["a"].checkpoint
    torch.save(torch.load(path, weights_only=True) | {"version": 3}, path)
    with pytest.raises(InputError, match="newer"):
        runs.train("a", resume=True)
    path.write_bytes(path.read_bytes()[:999])
    with pytest.raises(InputError, match="damaged"):
        runs.train("a", resume=True)
