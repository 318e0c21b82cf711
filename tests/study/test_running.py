import csv
import json
import shutil
import threading

import nibabel as nib
import numpy as np
import pytest
import torch
import yaml
from click.testing import CliRunner

from monai_semiweak.bundle import load_model, train
from monai_semiweak.cli import main
from monai_semiweak.data.simulate import simulate
from monai_semiweak.engine.training.progress import Diverged
from monai_semiweak.errors import InputError
from monai_semiweak.study import list_jobs, run_study
from monai_semiweak.study.runner import Runner, lock_of

STUDY = {
    "version": 1,
    "splits": 1,
    "validation": 1,
    "test": 2,
    "slices": [2],
    "steps": 3,
    "changes": {
        "network": {"channels": [4, 4], "strides": [[2, 2]]},
        "sampling": {"batch_size": 2},
        "background_bias": 0,  # or three steps would predict nothing to score
    },
    "methods": ["supervised", "self_training", {"method": "dsp", "mixes": ["box"]}],
    "minutes": {"mask": 5, "box": 1},
}


@pytest.fixture(scope="module", autouse=True)
def without_pictures():
    """They take longer than the training, and have their own tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("monai_semiweak.engine.training.report.write_report", lambda *_, **__: None)
        patch.setattr("monai_semiweak.study.report.plot", lambda *_: None)
        yield


@pytest.fixture(scope="module")
def finished(without_pictures, squares, tmp_path_factory):
    out, steps = tmp_path_factory.mktemp("study"), []
    return out, run_study(STUDY, out, data=squares, on_step=steps.append), steps


def same_weights(first, second):
    first, second = (torch.load(bundle / "models" / "model.pt", weights_only=True) for bundle in (first, second))
    return all(torch.equal(first[name], second[name]) for name in first)


def test_auto_runs_in_a_study(squares, tmp_path):
    report = run_study(STUDY | {"methods": ["auto"]}, tmp_path, data=squares)
    assert report.done == 1 and "| auto |" in report.table


def never(_):
    raise AssertionError("it trained")


def test_the_start_is_trained_once_and_equals_a_plain_run_of_two_stages(finished, squares, tmp_path):
    out, report, steps = finished
    assert (report.done, report.runs, len(steps)) == (3, 3, 9)
    cell = list_jobs(STUDY, out, data=squares)[1]
    dataset, _ = cell.data.split(cell.study, 0)
    train(simulate(dataset, cell.recipe), tmp_path / "plain", plan=cell.folder / "plan.json")
    assert same_weights(cell.bundle, tmp_path / "plain") and not same_weights(cell.bundle, cell.start.bundle)


def test_scores_are_the_models_on_unseen_patients(finished, squares):
    out, report, _ = finished
    cells = list_jobs(STUDY, out, data=squares)
    dataset, test = cells[0].data.split(cells[0].study, 0)
    assert len(test) == 2 and not {case.name for case in test} & {c.name for c in dataset.cases + dataset.validation}
    rows = list(csv.DictReader((report.folder / "splits.csv").read_text().splitlines()))
    for cell, row in zip(cells, rows, strict=True):
        model, dice = load_model(cell.bundle), []
        for scan, truth in (case.load() for case in test):
            for predicted, true in ((model.segment(scan) == label, truth.index == label) for label in (1, 2)):
                dice.append(200 * (predicted & true).sum() / (predicted.sum() + true.sum()))
        assert float(row["dice"]) == pytest.approx(np.mean(dice), abs=1e-3)
    assert any(float(row["dice"]) for row in rows)
    # Two masks, and for DSP boxes on the other three training images.
    assert [row["expert_minutes"] for row in rows] == ["10", "10", "13"]


def test_a_job_that_is_interrupted_resumes_to_the_same_result(finished, squares, tmp_path):
    steps = []

    def stop_once(progress):
        steps.append(progress)
        if len(steps) == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_study(STUDY, tmp_path, data=squares, job=2, on_step=stop_once)
    assert not list(tmp_path.glob(".cache*"))
    assert run_study(STUDY, tmp_path, data=squares, job=2, on_step=stop_once).done == 1 and len(steps) == 6
    again, first = (list_jobs(STUDY, out, data=squares)[1] for out in (tmp_path, finished[0]))
    assert same_weights(again.bundle, first.bundle) and again.scores.read_text() == first.scores.read_text()


def test_a_run_that_another_process_holds_is_put_off_and_then_awaited(squares, tmp_path, monkeypatch):
    order, held, passed = [], threading.Event(), threading.Event()

    def hold():
        with lock_of(list_jobs(STUDY, tmp_path, data=squares)[0]):
            held.set()
            passed.wait(30)

    def run(_, cell):
        order.append(cell.row.method)
        cell.scores.write_text(json.dumps(scores))
        if len(order) == 2:
            passed.set()

    scores = {"classes": {"names": ["a", "b", "c"], "values": [0, 1, 2]}, "annotated": {"mask": 1}}
    scores["confusions"] = {"case": np.eye(3, dtype=int).tolist()}
    monkeypatch.setattr(Runner, "run", run)
    threading.Thread(target=hold).start()
    held.wait(30)
    assert run_study(STUDY, tmp_path, data=squares).done == 3 and order == ["self_training", "dsp", "supervised"]


def test_a_diverged_run_does_not_hold_up_the_others(squares, tmp_path):
    steps = []

    def diverge_first(progress):
        steps.append(progress)
        if len(steps) == 1:
            raise Diverged(1)

    study = STUDY | {"methods": ["mlds", "supervised"]}
    with pytest.raises(InputError, match="1 run.* diverged.*mlds"):
        run_study(study, tmp_path, data=squares, on_step=diverge_first)
    assert [cell.scores.is_file() for cell in list_jobs(study, tmp_path, data=squares)] == [False, True]


@pytest.mark.parametrize(
    "change, kept",
    [
        ({"metric": "miou", "title": "x", "minutes": {}}, [True] * 3),
        ({"methods": [{"method": "self_training", "name": "Ours"}, "fixmatch"]}, [True, False]),
        ({"methods": [{"method": "self_training", "options": {"paste": 0}}, "dsp"]}, [False, False]),
        ({"slices": [2, 3]}, [True] * 3 + [False] * 3),
        ({"splits": 2}, [True] * 3 + [False] * 3),
        ({"steps": 4}, [False] * 3),
        ({"test": 3}, [False] * 3),
        ({"preset": "oct"}, [False] * 3),
        ({"changes": {}}, [False] * 3),
        ({"score_on": "validation"}, [False] * 3),
    ],
)
def test_a_changed_study_keeps_only_the_results_that_still_hold(finished, squares, change, kept):
    assert [cell.scores.is_file() for cell in list_jobs(STUDY | change, finished[0], data=squares)] == kept


def test_moved_data_keeps_its_results_and_edited_data_does_not(finished, write_squares, tmp_path):
    moved = write_squares(tmp_path / "moved")
    assert run_study(STUDY, finished[0], data=moved, on_step=never).table == finished[1].table
    labels = nib.load(moved / "labelsTr" / "case3.nii")
    nib.save(nib.Nifti1Image(np.asarray(labels.dataobj)[::-1].copy(), labels.affine), moved / "labelsTr" / "case3.nii")
    assert not any(cell.scores.is_file() for cell in list_jobs(STUDY, finished[0], data=moved))


def test_an_ablation_never_looks_at_the_test_cases(finished, squares, tmp_path):
    out = shutil.copytree(finished[0], tmp_path / "out", ignore=shutil.ignore_patterns("test.json"))
    study = STUDY | {"score_on": "validation"}
    assert run_study(study, out, data=squares, on_step=never).done == 3 and not list(out.rglob("test.json"))
    cell = list_jobs(study, out, data=squares)[0]
    assert [*json.loads(cell.scores.read_text())["confusions"]] == [
        cell.data.split(cell.study, 0)[0].validation[0].name
    ]


@pytest.mark.parametrize(
    "change, message",
    [
        ({"slices": [2, 99]}, "cannot draw 99"),
        ({"methods": ["supervised", {"method": "con2r", "changes": {"strong": {"cutuots": 1}}}]}, "con2r.*cutuots"),
        ({"methods": [{"method": "con2r", "changes": {"network": {"channels": [8, 8]}}}]}, "start: scratch"),
        ({"datasets": ["Cirrus"]}, "no vendor, cell or folder"),
    ],
)
def test_what_cannot_work_is_refused_before_any_training(squares, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        run_study(STUDY | change, tmp_path, data=squares, on_step=never)


def test_the_command_lists_jobs_and_reports(finished, squares, tmp_path):
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(STUDY | {"data": str(squares.parent), "datasets": squares.name}))

    def command(*flags):
        return CliRunner().invoke(main, ["study", str(tmp_path / "mine.yaml"), "--out", str(finished[0]), *flags])

    assert [line.split("\t")[:2] for line in command("--list").output.splitlines()] == [[n, "done"] for n in "123"]
    assert finished[1].table in command("--report").output and (finished[0] / "results" / "mine").is_dir()
    assert "jobs 1 to 3, not 4" in command("--job", "4").output


def test_torchrun_is_refused(squares, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(InputError, match="once for each GPU"):
        run_study(STUDY, tmp_path, data=squares)
