import csv
import json
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from monai_semiweak.cli import main
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import write_labels
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine.evaluation import evaluate
from monai_semiweak.errors import InputError

AFFINE = np.diag([1.0, 1, 2, 1])


def cube(value=1, shift=0):
    labels = np.zeros((12, 12, 12), np.int16)
    labels[2 + shift : 6 + shift, 2:6, 2:6] = value
    return labels


def save(path, labels, affine=AFFINE):
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(labels, affine), path)
    return path


@pytest.fixture
def folders(tmp_path):
    return tmp_path / "predicted", tmp_path / "data" / "labelsTs"


def fill(folders, **cases):
    for name, pair in cases.items():
        for folder, labels in zip(folders, pair):
            save(folder / f"{name}.nii.gz", labels)


def describe(folders, **labels):
    (folders[1].parent / "dataset.json").write_text(json.dumps({"labels": {"background": 0, **labels}}))


def run(*arguments):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)])


def test_a_shifted_cube_has_the_scores_of_its_geometry(folders):
    fill(folders, a=(cube(4, shift=2), cube(4)))
    (score,) = evaluate(*folders, tolerance=2).scores
    assert score[:2] == ("a", "4")
    assert score[2:] == pytest.approx((1 / 2, 1 / 3, 2, 1, 0.128, 0.128, 64, 64, 32))


def test_missed_spurious_and_absent_classes_are_defined_and_said(folders):
    fill(folders, a=(cube(1), cube(1)), b=(cube(0), cube(1)), c=(cube(2), cube(0)))
    describe(folders, liver=1, tumour=2, cyst=3)
    assert evaluate(*folders).mean_dice == pytest.approx((1 / 2 + 0) / 2)
    output = run(*folders).output
    for said in ("liver is missed in b", "tumour is predicted but absent", "cyst is in no truth", "Mean Dice 25.00"):
        assert said in output


@pytest.mark.parametrize("ignore", [2, 255, -1])
def test_unannotated_truth_is_never_scored(folders, ignore):
    truth = np.full_like(cube(), ignore)
    truth[..., 3] = cube()[..., 3]
    fill(folders, a=(cube(shift=1), truth))
    with pytest.raises(InputError, match=f"--ignore {ignore}"):
        evaluate(*folders)
    by_option = evaluate(*folders, ignore=[ignore])
    describe(folders, liver=1, ignore=ignore)
    for result in (by_option, evaluate(*folders)):
        (score,) = result.scores
        assert (score.dice, score.predicted_voxels, result.sparse) == (0.75, 16, ["a"])
        assert np.isnan([score.hd95_mm, score.surface_dice, score.truth_ml]).all()


def test_painted_slices_are_not_taken_for_dense_truth(folders):
    truth = cube()
    truth[..., [2, 4]] = 0
    fill(folders, a=(cube(), truth))
    with pytest.raises(InputError, match="--slices painted"):
        evaluate(*folders)
    assert evaluate(*folders, slices="painted").mean_dice == 1
    assert evaluate(*folders, slices="all").mean_dice == pytest.approx(2 / 3)


def test_a_manifest_gives_names_slices_and_classes_that_were_not_annotated(tmp_path):
    save(tmp_path / "masks" / "a_seg.nii.gz", cube())
    predicted = cube() + cube(2, shift=6)
    predicted[..., 5] = 0
    save(tmp_path / "predicted" / "a.nii.gz", predicted)
    case = {"image": "a.nii.gz", "mask": "masks/a_seg.nii.gz", "slices": [3], "not_annotated": ["cyst"]}
    (tmp_path / "manifest.json").write_text(json.dumps({"classes": {"liver": 1, "cyst": 2}, "cases": {"a": case}}))
    for truth in (tmp_path / "masks", tmp_path, tmp_path / "manifest.json"):
        liver, cyst = evaluate(tmp_path / "predicted", truth).scores
        assert liver[:3] == ("a", "liver", 1) and np.isnan(cyst.dice)


def test_another_orientation_is_aligned_and_a_partial_prediction_refused(tmp_path):
    truth, flipped = save(tmp_path / "truth.nii.gz", cube()), AFFINE.copy()
    flipped[0] = -1, 0, 0, 11
    assert evaluate(save(tmp_path / "flipped.nii", cube()[::-1], flipped), truth).mean_dice == 1
    with pytest.raises(InputError, match="does not reach"):
        evaluate(save(tmp_path / "part.nii", cube()[:8]), truth)


def test_mistakes_beyond_a_cropped_segmentation_count(tmp_path):
    cropped = AFFINE.copy()
    cropped[:3, 3] = 2, 2, 4
    ones, classes = np.ones((4, 4, 4), np.uint8), Classes(("background", "liver"), (0, 1))
    truth = write_labels(ones, Scan(ones[None], cropped), tmp_path / "truth", classes, seg_nrrd=True)
    (score,) = evaluate(save(tmp_path / "a.nii.gz", cube() + cube(shift=6)), truth).scores
    assert score[1:3] == ("liver", pytest.approx(2 / 3))


def test_png_masks_of_0_and_255(tmp_path):
    for name, shift in (("predicted", 1), ("truth", 0)):
        Image.fromarray(cube(255, shift)[..., 3].astype(np.uint8)).save(tmp_path / f"{name}.png")
    (score,) = evaluate(tmp_path / "predicted.png", tmp_path / "truth.png").scores
    assert (score.dice, score.hd95_mm) == (0.75, 1) and np.isnan(score.truth_ml)


def test_bad_input_is_an_error_that_names_it(folders):
    fill(folders, a=(cube(7), cube()), b=(cube(), cube()))
    assert "undeclared label value(s) 7" in run(*folders, "--class", "liver=1").output
    assert "NAME=VALUE" in run(*folders, "--class", "liver").output
    (folders[0] / "b.nii.gz").unlink()
    result = run(*folders)
    assert result.exit_code == 1 and "no prediction for 1 of the 2 cases" in result.output


def test_csv_keeps_names_as_text_and_overwrites_nothing(folders, tmp_path):
    fill(folders, **{"=1+1": (cube(), cube())})
    describe(folders, **{"lésion, left": 1, "@other": 2})
    own = tmp_path / "predicted-scores.csv"
    own.write_text("mine")
    assert run(*folders).exit_code == run(*folders).exit_code == 0
    assert run(*folders, "--csv", own).exit_code == 1 and own.read_text() == "mine"
    (written,) = set(tmp_path.glob("*.csv")) - {own}
    rows = list(csv.reader(written.read_text("utf-8-sig").splitlines()))
    assert [row[:3] for row in rows[1:]] == [["'=1+1", "lésion, left", "1"], ["'=1+1", "'@other", ""]]


def test_evaluation_loads_no_torch():
    code = "import sys, monai_semiweak.engine.score_table; print({'torch', 'monai', 'SimpleITK'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_plain_folder_s_masks_pair_with_predictions_named_after_its_images(tmp_path):
    save(tmp_path / "data" / "a_image.nii", cube(70))
    save(tmp_path / "data" / "a_mask.nii", cube())
    save(tmp_path / "predicted" / "a_image.nii", cube(shift=1))
    assert CliRunner().invoke(main, ["draft", str(tmp_path / "data")]).exit_code == 0
    assert evaluate(tmp_path / "predicted", tmp_path / "data").mean_dice == 0.75


def test_segments_drawn_in_different_orders_need_their_values_named(folders):
    labels = (cube() + cube(2, shift=5)).astype(np.uint8)
    for case, names, drawn in ("a", ("liver", "spleen"), labels), ("b", ("spleen", "liver"), (3 - labels) % 3):
        save(folders[0] / f"{case}.nii", labels)
        classes = Classes(("background", *names), (0, 1, 2))
        write_labels(drawn, Scan(drawn[None], AFFINE), folders[1] / case, classes, seg_nrrd=True)
    with pytest.raises(InputError, match="--class"):
        evaluate(*folders)
    assert evaluate(*folders, classes={"liver": 1, "spleen": 2}).mean_dice == 1
