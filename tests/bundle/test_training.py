import csv
import json
import re
import time
from dataclasses import replace
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
import torch
from scipy import stats
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from monai_semiweak import bundle
from monai_semiweak.annotations import Annotation, AnnotationBuilder
from monai_semiweak.data.dataset import Case, Classes
from monai_semiweak.data.layouts import open_dataset
from monai_semiweak.engine.checkpoint import Checkpoint
from monai_semiweak.engine.evaluation.validation import estimate
from monai_semiweak.engine.inference.loading import load_network
from monai_semiweak.engine.training.run import HELD_OUT, VALIDATION
from monai_semiweak.errors import InputError


def rows_of(folder):
    return list(csv.DictReader(folder.metrics.read_text().splitlines()))


def test_each_loss_is_in_the_table_and_in_tensorboard(finished):
    rows = rows_of(finished)
    assert [int(row["step"]) for row in rows] == list(range(1, 91))
    for row in rows:
        assert bool(row["pseudo_label"]) == (row["method"] == "self_training")
        terms = sum(float(row[name] or 0) for name in ("cross_entropy", "dice", "pseudo_label"))
        assert float(row["loss"]) == pytest.approx(terms, rel=1e-4)
    events = EventAccumulator(str(finished.events)).Reload()
    assert [event.value for event in events.Scalars("loss")] == pytest.approx([float(r["loss"]) for r in rows], 1e-4)
    assert not finished.cache.exists()


def test_held_out_patients_are_scored_on_their_slices_and_never_trained_on(finished, ball_data):
    scores, state = bundle.train(ball_data, finished.root, resume=True).scores, Checkpoint.load(finished.checkpoint)
    assert (scores[VALIDATION].patients, scores[HELD_OUT].patients, len(state.patients)) == (1, 3, 5)
    assert "Mustermann8" in state.patients
    low, high = scores[HELD_OUT].interval
    assert low < scores[HELD_OUT].dice < high and scores[HELD_OUT].dice > 0.7
    page = finished.report.read_text()
    assert str(scores[HELD_OUT]) in page and page.count('alt="prediction"') == 6
    assert "<script>" not in page and "&lt;script&gt;" in page


def test_the_interval_is_students_and_what_is_ruled_out_is_wrong():
    truth = np.zeros((10, 10, 1), np.uint8)
    truth[:5] = 1

    def case(rows, annotation):
        predicted = np.zeros_like(truth)
        predicted[:rows] = 1
        return Case(f"c{rows}", lambda: (predicted, annotation), f"p{rows}")

    plan = SimpleNamespace(classes=Classes(("background", "a", "b"), (0, 1, 2)))
    model = SimpleNamespace(plan=plan, segment=lambda predicted: predicted)
    found = estimate(model, [case(rows, Annotation.from_labels(truth, 3)) for rows in (4, 6, 7, 8)])
    dice = [2 * min(rows, 5) / (rows + 5) for rows in (4, 6, 7, 8)]
    assert found.interval == pytest.approx(stats.t.interval(0.95, 3, np.mean(dice), stats.sem(dice)))
    without_b = AnnotationBuilder(truth.shape, 3, not_annotated=[2]).mask(truth).build()
    assert estimate(model, [case(8, without_b)]).class_dice[0] == pytest.approx(dice[-1])


def test_a_patient_with_only_weak_annotation_is_never_the_one_held_out(runs):
    def weaken(manifest):
        for case in list(manifest["cases"].values())[2:8]:
            del case["mask"]
            case["image_labels"] = ["$1/0", "<script>"]

    runs.edit_data(weaken)
    assert runs.train("a", steps=1, holdout=0.3).scores[HELD_OUT].patients == 1
    assert len({"Mustermann0", "Mustermann1"} - set(Checkpoint.load(runs["a"].checkpoint).patients)) == 1


def test_validation_chooses_the_weights(runs, monkeypatch):
    scores, seen = iter([0.1, 0.9, 0.5, 0.2]), []

    def score(model, _):
        seen.append(model.network.head.weight.clone())
        return next(scores)

    monkeypatch.setattr("monai_semiweak.engine.training.stages.validation_score", score)
    runs.train("a", steps=8, method="supervised", validation=0.2, changes={"validations": 4})
    kept = load_network(runs["a"].root).head.weight
    assert [torch.equal(kept, weight) for weight in seen] == [False, True, False, False]


def test_the_seed_decides_the_weights_and_leaves_torch_s_generator_alone(runs):
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        before = torch.manual_seed(ord(name)).get_state()
        runs.train(name, steps=4, seed=seed, method="fixmatch")
        assert torch.equal(torch.get_rng_state(), before)
    assert torch.equal(runs.weights("a"), runs.weights("b")) and not torch.equal(runs.weights("a"), runs.weights("c"))


def test_minutes_bound_the_run_and_each_tenth_is_saved(runs, monkeypatch):
    now, saved, save = [0.0], [], Checkpoint.save
    monkeypatch.setattr("monai_semiweak.engine.training.clock.time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(Checkpoint, "save", lambda state, path: (saved.append(now[0]), save(state, path)))
    runs.train("a", minutes=0.5, method="self_training", on_step=lambda _: now.__setitem__(0, now[0] + 1))
    assert 28 <= now[0] <= 31 and np.diff([0, *saved]).max() <= 3 and len(saved) <= 13
    assert {row["method"] for row in rows_of(runs["a"])} == {"supervised", "self_training"}


def test_a_round_ends_with_the_statistics_of_plain_patches(runs, monkeypatch):
    noisy = {"sampling": runs.changes["sampling"] | {"jitter": {"noise": 100}}}
    options, variances = {"method": "self_training", "steps": 10, "changes": noisy}, {}
    monkeypatch.setattr("monai_semiweak.engine.training.stages.measure_fit", lambda *_: [1.0, 1.0])
    for name, steps in ("too short", 25), ("measured", 1):
        monkeypatch.setattr("monai_semiweak.engine.training.trainer.STEPS_PER_MEASURED_BATCH", steps)
        runs.train(name, **options)
        variances[name] = torch.load(runs[name].weights, weights_only=True)["encoder.0.1.running_var"]
    assert variances["measured"].max() < 20 < variances["too short"].min()
    runs.stop("broken", 0.8, **options)
    runs.train("broken", resume=True)
    assert torch.equal(runs.weights("measured"), runs.weights("broken"))


def test_float16_is_scaled_and_resumes_with_its_scale(runs, monkeypatch):
    for module in "precision", "training.trainer":
        monkeypatch.setattr(f"monai_semiweak.engine.{module}.precision", lambda _: torch.float16)
    runs.train("whole", steps=6, method="supervised")
    runs.stop("broken", 0.5, steps=6, method="supervised")
    runs.train("broken", resume=True)
    assert Checkpoint.load(runs["whole"].checkpoint).optimizer["scaler"]["scale"] > 1
    assert torch.equal(runs.weights("whole"), runs.weights("broken"))


@pytest.mark.parametrize("renamed", [False, True], ids=["same classes", "other classes"])
def test_init_takes_the_weights_and_the_head_only_for_the_same_classes(runs, finished, semiweak, renamed):
    if renamed:
        runs.edit_data(lambda manifest: manifest.update(classes={"liver": 7, "cyst": 3, "stone": 9}))
    semiweak("train", runs.data, "--out", runs["a"].root, "--init", finished.root, "--steps", 2, "--plan-only")
    runs.edit_plan("a", {"optimiser": {"learning_rate": 1e-12}})
    assert semiweak("train", runs.data, "--out", runs["a"].root, "--resume").exit_code == 0
    source, tuned = (dict(load_network(run.root).named_parameters()) for run in (finished, runs["a"]))
    assert len(tuned["head.weight"]) == 3 + renamed
    for name in source:
        if not (renamed and name.startswith("head.")):
            assert torch.allclose(source[name], tuned[name], atol=1e-6)


def only(annotation):
    def edit(manifest):
        for name, case in manifest["cases"].items():
            manifest["cases"][name] = {"image": case["image"]} | annotation

    return edit


BOX = {"class": "$1/0", "i": [2, 8], "j": [2, 8], "k": [3, 9]}
POINTS = [{"class": name, "i": at, "j": at, "k": 6} for name, at in {"background": 0, "$1/0": 5}.items()]


@pytest.mark.parametrize(
    ("edit", "options", "words"),
    [
        (lambda manifest: manifest["cases"]["Mustermann1"].update(image="gone.nii"), "", "cannot find"),
        (lambda manifest: manifest["cases"]["Mustermann1"].update(mask="../small.nii"), "", "small.nii"),
        (lambda manifest: manifest["classes"].pop("<script>"), "", r"\b3\b"),
        (only({}), "", "No training case has any annotation"),
        (only({"points": POINTS}), "", "unless the promptable model"),
        (only({"image_labels": ["$1/0"]}), "", "background needs marks|Points and image-level labels"),
        (only({"boxes": [BOX], "exhaustive_boxes": True}), "--holdout 0.2", "none to hold out"),
        (len, "--method con3r", "unknown method 'con3r'"),
        (len, "--minutes 1", "not both"),
        (len, "--holdout 0.99", "leaves none"),
        (len, "--init nowhere", "not a trained bundle"),
        (len, "--device tpu9", "unknown device"),
    ],
)
def test_bad_input_is_named_before_the_folder_is_made(runs, semiweak, edit, options, words):
    runs.edit_data(edit)
    nib.save(nib.Nifti1Image(np.ones((5, 6, 7), np.uint8) * 7, np.eye(4)), runs.folder / "small.nii")
    result = semiweak("train", runs.data, "--out", runs["a"].root, "--steps", 2, *options.split())
    assert result.exit_code == 1 and result.output.count("Error:") == 1 and re.search(words, result.output)
    assert not runs["a"].root.exists()


def test_a_folder_with_a_run_or_other_files_is_never_overwritten(finished, ball_data):
    for out, resume, words in (finished.root, False, "already holds a run"), (ball_data / "masks", True, "not empty"):
        before = {path: path.stat().st_mtime_ns for path in out.rglob("*") if path.is_file() and path.name != "lock"}
        with pytest.raises(InputError, match=words):
            bundle.train(ball_data, out, steps=2, resume=resume)
        assert before == {path: path.stat().st_mtime_ns for path in before}


def test_the_cache_notices_changed_files_and_settings(runs):
    runs.edit_data(len)
    loads = []

    def prepared(name, changes):
        dataset = open_dataset(runs.data)
        cases = [replace(case, load=lambda case=case: loads.append(1) or case.load()) for case in dataset.cases]
        loads.clear()
        options = {"steps": 1, "cache": runs.folder / "cache", "changes": runs.changes | changes}
        bundle.train(replace(dataset, cases=tuple(cases)), runs[name].root, **options)
        return len(loads) - len(cases)  # The check reads each once.

    assert [prepared("a", {}), prepared("b", {}), prepared("c", {"preprocessing": {"spacing": (2, 2, 2)}})] == [9, 0, 9]
    image = runs.data / "images" / "Mustermann0.nii"
    time.sleep(0.02)
    image.write_bytes(image.read_bytes())
    assert prepared("d", {}) == 1


def test_a_mistake_in_an_edited_plan_is_named(runs):
    runs.train("a", steps=2, plan_only=True)
    plan = json.loads(runs["a"].plan.read_text())
    runs["a"].plan.write_text("\ufeff" + json.dumps(plan | {"optimizer": {}}), "utf-8")
    with pytest.raises(InputError, match="plan.json: optimizer"):
        runs.train("a", resume=True)
