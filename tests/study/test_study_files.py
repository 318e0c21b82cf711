import re
from pathlib import Path

import pytest
import torch

from monai_semiweak.data.checks import check_dataset
from monai_semiweak.data.layouts import open_dataset
from monai_semiweak.engine.planning.fingerprint import fingerprint
from monai_semiweak.errors import InputError
from monai_semiweak.methods import METHODS
from monai_semiweak.study import Study, list_jobs
from monai_semiweak.study.cells import cells_of, jobs_of
from monai_semiweak.study.runner import plan_of
from monai_semiweak.study.sources import Data

ROOT = Path(__file__).parents[2]
FILES = sorted((ROOT / "studies").glob("*.yaml"))
PLAIN = "version: 1\nsplits: 3\nsteps: 9\nslices: [3, 6]\nmethods: [supervised, con2r]\n"


@pytest.fixture(scope="module")
def plans(squares):
    """A study's plan for each of its lines, on stand-in data."""
    dataset = open_dataset(squares)
    cases = list(check_dataset(dataset, fingerprint).descriptions.values())

    def of(path):
        study = Study.load(path)
        cells = cells_of(study, [Data("", dataset, "", 1)], Path())[-len(study.lines) :]
        return {(cell.row.label, cell.mix): plan_of(cell, dataset, cases, torch.device("cpu")) for cell in cells}

    return of


def load(tmp_path, text):
    (tmp_path / "study.yaml").write_text(text)
    return Study.load(tmp_path / "study.yaml")


def test_every_table_of_the_thesis_has_a_study_and_a_place_in_the_manual():
    numbers = {number for path in FILES for number in re.findall(r"_(a?\d\d)", path.stem)}
    assert numbers == {f"{n:02d}" for n in range(1, 12)} | {f"a{n:02d}" for n in range(1, 16)}
    manual = (ROOT / "docs" / "studies.md").read_text(encoding="utf-8")
    assert [path.stem for path in FILES if path.stem not in manual] == []


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_each_line_of_a_shipped_study_builds_its_method(plans, path):
    by_name = {name: plan for (name, _), plan in plans(path).items()}
    for plan in by_name.values():
        small = plan.changed({"network": {"channels": [2] * len(plan.network.channels)}})
        METHODS[plan.stages[-1].method](small.build_network(), plan.setup, **plan.stages[-1].options)
    # Only the best setting may appear in both halves of a table.
    assert len({plan.model_dump_json() for plan in by_name.values()}) >= len(by_name) - (path.stem == "table_a15")


def test_options_and_changes_go_over_the_presets(plans):
    plan = plans(ROOT / "studies" / "table_06.yaml")["con2r (num_samples 216)", "unlabelled"]
    assert [(stage.method, stage.share) for stage in plan.stages] == [("supervised", 400), ("con2r", 400)]
    assert plan.stages[1].options == {"num_samples": 216, "receptive_size": [16, 16, 16], "alpha": 0.2}
    plan = plans(ROOT / "studies" / "table_11.yaml")["temperature 0.5", "mixed"]
    head = plan.changed({"network": {"channels": [2, 2]}}).build_network().head
    assert (head.temperature, head.prototypes.shape[1]) == (0.5, 10)
    chapter_4 = plans(ROOT / "studies" / "table_a01.yaml").values()
    assert {len(plan.stages) for plan in chapter_4} == {1}


def test_equal_annotation_is_one_run(tmp_path):
    study = load(tmp_path, PLAIN.replace("6]", "all]") + "mixes: [box, point]")
    assert [mix for _, mix in study.lines] == ["unlabelled", "box", "point"]
    cells = cells_of(study, [Data("", None, "", 1)], Path())
    assert (len(cells), len(jobs_of(cells))) == (6, 5)
    assert {cell.start.folder for cell in cells[1:3]} == {cells[0].folder}


def test_values_mean_the_same_however_they_are_typed(tmp_path):
    row = "{method: con2r, name: no, options: {alpha: 1e-1, both_views: no, receptive_size: [4, 4]}}"
    study = load(tmp_path, PLAIN.replace("con2r", row).replace("[3, 6]", "3, 6") + "test: 5\ndata: scans")
    assert (study.slices, study.test, study.data, study.methods[1].name) == ((3, 6), 5, tmp_path / "scans", "no")
    assert study.methods[1].typed_options == {"alpha": 0.1, "both_views": False, "receptive_size": [4, 4]}
    assert study.recipe(3, "Points + boxes", 0) == study.recipe(3, "box, point", 0)


@pytest.mark.parametrize(
    "text, message",
    [
        (PLAIN.replace("version: 1", "version: 2"), "reads version 1"),
        (PLAIN.replace("con2r", "con3r"), "unknown method 'con3r'"),
        (PLAIN.replace("con2r", "{method: con2r, options: {alhpa: 1}}"), "no option 'alhpa'"),
        (PLAIN.replace("con2r", "{method: con2r, options: {alpha: high}}"), "alpha .*number"),
        (PLAIN.replace("con2r", "{method: pseudo_label, start: scratch}"), "cannot start from scratch"),
        (PLAIN.replace("con2r", "supervised"), "listed twice"),
        (PLAIN.replace("steps: 9", ""), "give the steps"),
        (PLAIN + "acr: 8", "one of slices, cases and acr"),
        (PLAIN + "mixes: [circles]", "'circles' is not a weaker kind"),
        (PLAIN + "mixes: [box]\nminutes: {mask: 3}", "no time for the kind box"),
        (PLAIN + "changes: {seed: 1}", "cannot set seed"),
        (PLAIN + "baseline: unet", "not the name of one"),
        (PLAIN + "test: 0", "no patient to score on"),
        (PLAIN + "name: ../elsewhere", "name"),
        (PLAIN + "split: 2", "split Extra"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


def test_auto_is_planned_as_the_command_plans_it(plans, tmp_path):
    load(tmp_path, PLAIN.replace("con2r", "{method: auto, length: 100}") + "preset: dsp_openorganelle\nmixes: box\n")
    plan = plans(tmp_path / "study.yaml")["auto", "box"]
    assert (plan.budget.steps, plan.network.name) == (900, "LightUNet")
    assert plan.method == "auto" and plan.optimiser.name == "muon"


def test_a_shipped_study_is_known_by_its_name(squares, tmp_path):
    assert len(list_jobs("table_10", tmp_path, data=squares)) == 5 * 2 * 6
    with pytest.raises(InputError, match="no file table_99.*table_10"):
        list_jobs("table_99", tmp_path, data=squares)
