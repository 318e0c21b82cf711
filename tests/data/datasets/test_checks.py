import base64
import io

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageColor

from monai_semiweak.cli import main
from monai_semiweak.data.checks import check_dataset
from monai_semiweak.data.checks.contact_sheet import MAX_TILES, tiles_of, write_contact_sheet
from monai_semiweak.data.drawing import Overlay, View, class_colours

POINT = {"points": [{"class": "liver", "i": 7, "j": 7, "k": 5}]}
BOXES = {"boxes": [{"class": "liver", "i": [6, 17], "j": [6, 17], "k": [4, 11]}]}


def test_every_problem_comes_out_in_one_pass(folder):
    folder.nnunet(dict.fromkeys(["good", "twice", "nan", "flat", "cut", "extra"], folder.truth))
    folder.nnunet({"value": folder.truth * 2, "sparse": folder.painted(7), "sparse2": folder.painted(8)})
    folder.volume("labelsTr/orphan.nii.gz", folder.truth)
    folder.volume("labelsTr/twice.nii", folder.truth)
    folder.volume("imagesTr/extra_0001.nii.gz")
    folder.volume("imagesTr/nan_0000.nii.gz", np.where(folder.truth, np.nan, folder.image))
    folder.volume("imagesTr/flat_0000.nii.gz", folder.image * 0)
    cut = folder.file("imagesTr/cut_0000.nii.gz")
    cut.write_bytes(cut.read_bytes()[:900])
    message = folder.refusal()
    named = [line[2:].split(":")[0] for line in message.splitlines() if line.startswith("- ")]
    assert sorted(named) == ["cut", "extra", "flat", "nan", "orphan", "sparse", "sparse2", "twice", "value"]
    assert message.count("really are dense") == 1


def test_a_missing_channel_is_refused(folder):
    folder.nnunet({"a": folder.truth, "b": None}, channel_names={"0": "T1", "1": "T2"})
    folder.file("imagesTr/b_0000.nii.gz").rename(folder.file("imagesTr/b_0001.nii.gz"))
    message = folder.refusal()
    assert "a_0000.nii.gz gives 1 channel(s)" in message and "b: /imagesTr has its channels 0001" in message


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ([{}], "No training case has any annotation"),
        ([{"image_labels": []}], "No training case shows a structure"),
        ([POINT], "background needs marks too"),
        ([POINT | {"exhaustive_points": True}, {"scribbles": "strokes.nii"}], "background needs marks too"),
        ([BOXES], "background needs marks too"),
        ([{"scribbles": "strokes.nii"}], "background needs marks too"),
    ],
)
def test_annotation_that_cannot_teach_is_refused(folder, cases, message):
    folder.volume("strokes.nii", folder.painted(7))
    assert message in folder.manifest(dict(zip("ab", cases))).refusal()


@pytest.mark.parametrize(
    "cases",
    [[BOXES | {"exhaustive_boxes": True}], [POINT, {"image_labels": []}], [POINT | {"exhaustive_points": True}]],
)
def test_weak_annotation_can_supply_background(folder, cases):
    checked = folder.manifest(dict(zip("ab", cases)), numbering="file").check()
    assert checked.needs_outlines == ("exhaustive_points" in cases[0])
    (warning,) = checked.warnings
    assert "No training case shows 'tumour'" in warning


def test_validation_must_not_share_a_patient(folder):
    folder.nnunet(dict.fromkeys(["patient1_ed", "patient1_es"], folder.truth), validation=["patient1_es"])
    assert "shares the patient patient1 with patient1_ed" in folder.refusal()


def test_summary_and_descriptions(folder):
    mask = {"mask": folder.volume("a.nii", folder.truth)}
    folder.manifest({"a": mask, "b": POINT | BOXES, "c": {}, "d": mask}, validation=["d"])
    checked = check_dataset(folder.open(), lambda case, scan, annotation: scan.shape)
    assert checked.descriptions == dict.fromkeys("abcd", (24, 24, 16))
    assert "1 fully outlined, 1 with boxes, 1 with points, 1 with no annotation" in checked.summary
    assert checked.summary.splitlines()[-2].split() == ["liver", "2", f"{12 * 12 * 8 - 64:,}", "1", "1"]


def test_the_command_replaces_its_own_sheet_and_nothing_else(folder):
    folder.manifest({"$\\bad{$": {"image": folder.volume("i.nii")} | BOXES}, exhaustive_boxes=True)

    def run(sheet):
        return CliRunner().invoke(main, ["check", str(folder.path), "--sheet", str(folder.path / sheet)])

    assert run("sheet.png").exit_code == run("sheet.png").exit_code == 0
    Image.new("L", (2, 2)).save(folder.path / "mine.png")
    assert "not a contact sheet" in run("mine.png").output
    assert Image.open(folder.path / "mine.png").size == (2, 2)


def test_the_sheet_shows_annotated_slices_and_is_bounded(folder):
    mask = folder.volume("a.nii", folder.painted(11, axis=1))
    dataset = folder.manifest({"a": {"mask": mask, "slices": "painted"}, "b": POINT}).open()
    (painted,), (clicked,) = check_dataset(dataset, tiles_of).descriptions.values()
    assert (painted.title, clicked.title) == ("a\nj 11  A 1.0 mm", "b\nk 5  S 12.5 mm")
    assert np.array_equal(painted.marks, folder.truth[:, 11].T[::-1])
    assert write_contact_sheet([painted] * 500 + [clicked], dataset.classes, folder.path / "s.png") == MAX_TILES


def test_the_sheet_is_turned_and_coloured_as_the_report_is(folder):
    folder.truth[6:9, 6:8] = 0
    case = {"mask": folder.volume("a.nii", folder.truth), "slices": [7], "points": [POINT["points"][0] | {"i": 16}]}
    dataset = folder.manifest({"a": case}).open()
    (tiles,) = check_dataset(dataset, tiles_of).descriptions.values()
    scan, _ = dataset.cases[0].load()
    report = Overlay.draw(scan, folder.truth, dataset.classes, View.of(scan), 7)
    tint = Image.open(io.BytesIO(base64.b64decode(report.tint.partition(",")[2])))
    assert np.array_equal(tiles[0].marks, np.array(tint))
    assert tiles[1].presences[0].region.start == (23 - 7, 16)
    write_contact_sheet(tiles, dataset.classes, folder.path / "s.png")
    colours = {colour[:3] for _, colour in Image.open(folder.path / "s.png").getcolors(2**20)}
    assert colours >= {ImageColor.getrgb(colour) for colour in class_colours(dataset.classes)}


def test_a_sheet_that_cannot_be_written_does_not_fail_the_check(folder):
    folder.manifest({"a": BOXES}, exhaustive_boxes=True)
    result = CliRunner().invoke(main, ["check", str(folder.path), "--sheet", str(folder.path / "manifest.yaml/s.png")])
    assert result.exit_code == 0 and "No problems found" in result.output and "could not go to" in result.output
