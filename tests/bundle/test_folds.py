import json

import numpy as np
import pytest
from scipy import stats

from monai_semiweak.data.dataset import Classes
from monai_semiweak.engine.checkpoint import Checkpoint
from monai_semiweak.engine.evaluation.accuracy import Accuracy
from monai_semiweak.engine.evaluation.held_out import HeldOut
from monai_semiweak.engine.evaluation.validation import Estimate
from monai_semiweak.engine.planning.amount import AnnotationAmount
from monai_semiweak.engine.run_folder import RunFolder
from monai_semiweak.engine.training import folds
from monai_semiweak.errors import InputError

CLASSES = Classes(("background", "a", "b"), (0, 1, 2))


def held_out(patient, true, predicted, whole=True):
    """The smaller of the two lies within the larger."""
    shared = min(true, predicted)
    counts = np.array([[1000, predicted - shared, 0], [true - shared, shared, 0], [0, 0, 0]])
    return HeldOut(f"p{patient}", counts, whole, None)


def test_no_fold_sees_the_patients_it_is_scored_on_and_the_model_sees_all(runs, monkeypatch):
    seen, scored, score = [], [], HeldOut.score

    class Watched(folds.Stages):
        def train(self):
            seen.append({case.name for case in self.cases})
            return super().train()

    monkeypatch.setattr("monai_semiweak.engine.training.run.Stages", Watched)
    monkeypatch.setattr(HeldOut, "score", lambda model, one: scored.append((one.name, seen[-1])) or score(model, one))
    runs.edit_data(lambda manifest: [manifest["cases"][f"Mustermann{n}"].update(patient="twice") for n in (0, 8)])
    result = runs.train("a", steps=12, folds=3)

    assert sorted(name for name, _ in scored) == [f"Mustermann{n}" for n in range(8)]
    assert not any(name in trained for name, trained in scored)
    assert "Mustermann8" not in dict(scored)["Mustermann0"] and len(seen[-1]) == 9
    own = [runs["a"], *map(RunFolder, runs["a"].folds.iterdir())]
    assert sorted(Checkpoint.load(one.checkpoint).position.step for one in own) == [2, 2, 2, 6]
    assert (result.accuracy.folds, result.accuracy.patients) == (3, 8)
    assert "too little to tell" in result.accuracy.headline
    assert "Mustermann" not in "".join(file.read_text() for file in runs["a"].root.glob("*/*.json"))


def test_a_run_stopped_in_its_folds_resumes_to_the_weights_of_one_without(runs):
    runs.stop("a", 0, steps=8, folds=2)
    assert runs.train("a", steps=8, folds=2, resume=True).accuracy.folds == 2
    runs.train("b", steps=4)
    assert runs.weights("a").equal(runs.weights("b"))


def test_scoring_stops_when_it_would_outlast_the_budget(runs, monkeypatch):
    monkeypatch.setattr(folds, "ALWAYS_SCORED", 2)
    monkeypatch.setattr(folds, "SCORING_SHARE", 0)
    assert runs.train("a", minutes=0.002, folds=2, method="supervised").accuracy.patients == 4


def test_one_patient_cannot_be_cross_validated(runs):
    runs.edit_data(lambda manifest: [case.update(patient="one") for case in manifest["cases"].values()])
    with pytest.raises(InputError, match="two patients"):
        runs.train("a", steps=8, folds=2)


def test_a_run_says_how_much_annotation_it_had(finished):
    amount = AnnotationAmount.load(finished.root)
    assert str(amount) == "5 scans, with annotation of 4 patients: outlines or scribbles on 12 slices of 4 scans."
    assert json.loads((finished.root / amount.PATH).read_text())["version"] == 1


def test_rare_classes_are_spread_over_the_folds():
    shown = {f"p{n}": {0, 1, 2} if n % 4 == 0 else {0, 1} for n in range(12)}
    for seed in range(5):
        groups = folds.deal(shown, 3, seed)
        assert [(len(group), sum(2 in shown[patient] for patient in group)) for group in groups] == [(4, 1)] * 3


def test_dice_and_bias_are_those_of_the_counts():
    sizes = [110, 120, 130, 115, 125, 120]
    found, absent = Accuracy.of([held_out(n, 100, size) for n, size in enumerate(sizes)], CLASSES, 3).classes
    assert found.dice.value == pytest.approx(np.mean([200 / (100 + size) for size in sizes]))
    assert found.size_bias.value == pytest.approx(0.2)
    assert found.size_bias.interval == pytest.approx(stats.t.interval(0.8, 5, 0.2, stats.sem(sizes) / 100))
    assert "not measured" in str(absent)


def test_slices_count_by_their_size_as_in_a_volume():
    cases = [held_out(0, 1000, 1000, whole=False), held_out(1, 10, 0, whole=False)]
    assert Accuracy.of(cases, CLASSES, 2).dice.value == pytest.approx(2000 / 2010)


def test_slices_leave_room_for_the_mistakes_on_other_slices():
    scans, slices = (
        Accuracy.of([held_out(n, 100, 150, whole=whole) for n in range(6)], CLASSES, 3).dice for whole in (True, False)
    )
    assert scans.interval == pytest.approx((0.8, 0.85)) and slices.interval == pytest.approx((0.75, 0.85))


def test_the_interval_mostly_holds_the_mean_of_the_population():
    draws = np.random.default_rng(0).beta(8, 2, (100, 8))
    sets = [[held_out(n, 1000, round(1000 * dice / (2 - dice))) for n, dice in enumerate(draw)] for draw in draws]
    intervals = np.array([Accuracy.of(cases, CLASSES, 3).dice.interval for cases in sets])
    assert np.mean((intervals[:, 0] < 0.8) & (intervals[:, 1] > 0.8)) > 0.8


@pytest.mark.parametrize("sizes", [[99, 98], [100, 5, 90, 10, 95, 20]])
def test_few_or_differing_patients_are_too_little_to_tell(sizes):
    accuracy = Accuracy.of([held_out(n, 100, size) for n, size in enumerate(sizes)], CLASSES, 2)
    assert "too little to tell" in accuracy.headline and "too little to tell" in str(accuracy.classes[0])


def test_a_held_out_score_gives_no_interval_that_says_nothing():
    assert str(Estimate(0.859, (0, 1), (), 0.7, 2)).startswith("Dice 85.9 on 2 patients, which is too little to tell")
    assert str(Estimate(0.859, (0.8, 0.9), (), 0.7, 9)) == "Dice 85.9 (95% interval 80.0 to 90.0) on 9 patients"
