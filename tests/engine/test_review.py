"""The table and the page, with a stand-in for the network: whatever is bright is the lesion."""

import csv
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from PIL import Image

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import passed_over, read_scan
from monai_semiweak.engine.inference.loading import load_plan
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.engine.inference.prediction import FolderPredictor, scans_for
from monai_semiweak.engine.inference.review.case import count_voxels, scattered
from monai_semiweak.engine.inference.review.confidence import expected_dice
from monai_semiweak.engine.inference.review.results import Review
from monai_semiweak.shipped import shipped_bundles

AFFINE = np.array([[0, -2, 0, 5], [1, 0, 0, 0], [0, 0, 3, 9], [0, 0, 0, 1]], float)
HOSTILE = "=<script>ä"


class Bright(Model):
    def probabilities(self, image):
        lesion = (255 * image[0].float().clamp(0, 1)).round().byte()
        return torch.stack([255 - lesion, lesion])


class Folder:
    def __init__(self, path):
        self.images, self.out = path / "in", path / "out"
        self.images.mkdir()

    def add(self, name, length=8, value=100, affine=AFFINE):
        voxels = np.zeros((40, 20, 8), np.int16)
        voxels[2 : 2 + length, 4:9, 2:6] = value
        nib.save(nib.Nifti1Image(voxels, affine), self.images / f"{name}.nii")
        return voxels

    def predict(self, images="", name="lesion", spacing=(None,) * 3, **options):
        plan = load_plan(shipped_bundles()["cardiac_mri"])
        steps = {"normalisation": [{"kind": "fixed", "window": (-200, 200)}], "spacing": spacing}
        classes = vars(Classes(("background", name), (0, 1)))
        plan = plan.changed({"classes": classes, "preprocessing": steps, "inference": {"one_piece": []}})
        self.model = Bright(plan, torch.nn.Identity(), "cpu")
        FolderPredictor(self.model, scans_for(self.model, self.images / images), self.out, **options).run()
        lines = (self.out / "cases.csv").read_text("utf-8-sig").splitlines()
        return {row.pop("case"): row for row in csv.DictReader(lines)}


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


def erase_a_slice(path):
    image = nib.load(path)
    values = np.array(image.dataobj)
    values[..., 2] = 0
    nib.save(nib.Nifti1Image(values, None, image.header), path)


def test_sizes_are_millilitres_areas_or_pixels(folder):
    voxels = folder.add("volume")
    nib.save(nib.Nifti1Image(voxels[..., 3:4], AFFINE), folder.images / "slice.nii")
    Image.fromarray(voxels[..., 3].astype(np.uint8)).save(folder.images / "picture.png")
    table = folder.predict()
    shapes = sitk.LabelShapeStatisticsImageFilter()
    shapes.Execute(sitk.ReadImage(folder.out / "volume.nii"))
    assert {name: [row[f"lesion_{unit}"] for unit in ("ml", "mm2", "pixels")] for name, row in table.items()} == {
        "volume": [f"{shapes.GetPhysicalSize(1) / 1000:g}", "", ""],
        "slice": ["", "80", ""],
        "picture": ["", "", "40"],
    }
    assert not passed_over(folder.out)


def test_cases_are_flagged_counted_and_ranked_worst_first(folder, caplog):
    for number in range(8):
        folder.add(f"usual{number}", 8 + number % 2)
    folder.add("faint", value=60)
    folder.add("huge", 36)
    folder.add("empty", value=10)
    voxels = folder.add("strewn")
    voxels[30:35, 12:16, 2:4] = 100
    nib.save(nib.Nifti1Image(voxels, AFFINE), folder.images / "strewn.nii")
    table = folder.predict()
    assert sorted(table, key=lambda name: int(table[name]["review_rank"]))[:4] == ["empty", "huge", "faint", "strewn"]
    assert {name: row["flags"] for name, row in table.items() if row["flags"]} == {
        "empty": "missing: lesion",
        "huge": "volume of lesion far from the others': 4.0 times their median",
        "strewn": "20% of lesion lies in separate pieces",
    }
    assert caplog.messages[-1].startswith("Flagged: 3 of 12 cases (1 with a structure missing, 1 with a size")


def test_a_corrected_case_has_the_size_that_was_drawn(folder):
    folder.add("a", value=60), folder.add("b")
    folder.predict()
    erase_a_slice(folder.out / "a.nii")
    assert folder.predict(overwrite=True)["a"] == {
        "review_rank": "2",
        "flags": "kept as corrected",
        "lesion_ml": "0.72",
    }


def test_later_predictions_join_the_table_and_nothing_stale_stays(folder):
    for name in "abcd":
        folder.add(name)
    assert [list(folder.predict(f"{name}.nii")) for name in "abc"][-1] == ["a", "b", "c"]
    (folder.out / "a.nii").unlink()
    erase_a_slice(folder.out / "b.nii")
    os.utime(folder.out / "review.html", (0, 0))
    assert list(folder.predict("d.nii")) == ["c", "d"]
    assert not list(folder.out.glob("*earlier*"))


def test_a_table_with_the_users_notes_is_kept(folder):
    folder.add("a")
    folder.predict()
    (folder.out / "cases.csv").write_text("my notes")
    assert list(folder.predict(overwrite=True)) == ["a"]
    assert (folder.out / "cases.earlier.csv").read_text() == "my notes"


def test_each_frame_of_a_cine_is_a_case(folder):
    frames = np.stack([folder.add("cine", length) for length in (4, 8, 12)], -1)
    nib.save(nib.Nifti1Image(frames, AFFINE), folder.images / "cine.nii")
    sizes = {name: row["lesion_ml"] for name, row in folder.predict(probabilities=True).items()}
    assert sizes == {"cine frame 0": "0.48", "cine frame 1": "0.96", "cine frame 2": "1.44"}
    assert np.allclose(nib.load(folder.out / "probabilities/cine.nii.gz").get_fdata()[..., 1], frames / 100)


@pytest.mark.parametrize("spacing", [(None, None, None), (2, 0.7, 1.5)])
def test_probabilities_lie_on_the_scans_grid_and_agree_with_the_labels(folder, spacing):
    folder.add("a", value=80)
    folder.predict(spacing=spacing, probabilities=True)
    stored, labels = nib.load(folder.out / "probabilities/a.nii.gz"), nib.load(folder.out / "a.nii").get_fdata()
    probabilities = stored.get_fdata()
    assert np.allclose(stored.affine, AFFINE) and np.allclose(probabilities.sum(-1), 1, atol=0.01)
    assert np.array_equal(probabilities.argmax(-1), labels) and probabilities[5, 6, 3, 1] == pytest.approx(0.8)
    from_python = folder.model.predict(read_scan([folder.images / "a.nii"])).scan_probabilities()
    assert np.allclose(np.moveaxis(from_python, 0, -1), probabilities)
    folder.predict(overwrite=True)
    assert not (folder.out / "probabilities/a.nii.gz").exists()


def test_names_stay_text_and_the_page_needs_no_other_file(folder):
    folder.add(HOSTILE)
    assert list(folder.predict(name=f"{HOSTILE}</script>")[f"'{HOSTILE}"])[-1] == f"'{HOSTILE}</script>_ml"
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed((folder.out / "review.html").read_text("utf-8"))
    assert [tag for tag, _ in tags].count("script") == 2
    assert not any({"src", "href"} & set(attributes) for _, attributes in tags)
    assert Review.load(folder.out).table[0]["case"] == HOSTILE


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_shows_the_worst_case_first(folder, tmp_path):
    folder.add("good"), folder.add("poor", value=60)
    folder.predict()
    options = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--dump-dom"]
    options += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    options += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *options, (folder.out / "review.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
    assert '<h2 id="name">1. poor</h2>' in page and 'alt="The scan" src="data:image/jpeg' in page


def test_the_expected_dice_is_what_labels_drawn_from_the_probabilities_give():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet([3, 1, 0.5], 400_000).T
    truth, labels = (rng.random(400_000) > probabilities.cumsum(0)).sum(0), probabilities.argmax(0)
    dice = [2 * np.sum((truth == n) & (labels == n)) / np.sum([truth == n, labels == n]) for n in (1, 2)]
    assert expected_dice(np.rint(255 * probabilities).astype(np.uint8), True)[1:] == pytest.approx(dice, abs=0.01)


@pytest.mark.parametrize("background", [True, False])
def test_voxels_are_counted_however_the_labels_lie_in_memory(background):
    classes, rng = Classes(("a", "b", "c"), (0, 1, 2), background), np.random.default_rng(0)
    for _ in range(20):
        labels = np.flip(rng.integers(0, 4, rng.integers(1, 6, 3), np.uint8).transpose(rng.permutation(3)), 0)
        assert count_voxels(labels, classes).tolist() == [(labels == n).sum() for n in classes.foreground]
        assert ((scattered(labels, classes) >= 0) & (scattered(labels, classes) < 1)).all()


def test_the_page_stays_small_as_cases_are_added(folder, monkeypatch):
    monkeypatch.setattr("monai_semiweak.engine.inference.review.case.SLICES_IN_ALL", 6)
    for name in "abc":
        folder.add(name)
        folder.predict(f"{name}.nii")
    assert [len(case.slices) for case in Review.load(folder.out).cases] == [2, 2, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_name_in_an_old_encoding_is_listed(folder):
    folder.add(os.fsdecode(b"M\xfcller"))
    assert list(folder.predict()) == ["M\\xfcller"]
