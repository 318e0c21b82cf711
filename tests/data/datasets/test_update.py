"""`semiweak draft` with its options, its questions and --update, and the files that a dataset does not use."""

import os
import subprocess
import sys

import numpy as np
import pytest

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import read_scan, write_scan
from monai_semiweak.data.formats.slicer import write as write_segments
from monai_semiweak.data.layouts import scans_in
from monai_semiweak.data.manifest import Manifest
from monai_semiweak.data.scan import Scan


@pytest.fixture
def plain(folder):
    for name in ("001", "002", "003"):
        folder.volume(f"{name}.nii")
    folder.volume("001_mask.nii", folder.painted(6, 10))
    return folder


def segmentation(folder, name, labels, *names):
    """As Slicer saves it, with no mark of a model."""
    path, classes = folder.file(name), Classes(("background", *names), tuple(range(len(names) + 1)))
    write_segments(Scan(labels[None], folder.affine), path, classes)
    path.write_bytes(path.read_bytes().replace(b"model-labelled by", b"painted by a test "))


def test_two_options_leave_nothing_to_edit(plain):
    output = plain.draft("--classes", "liver, tumour", "--slices", "painted")
    assert "liver (1 in the masks), tumour (2 in the masks)" in output
    assert plain.open().classes.names == ("background", "liver", "tumour")
    assert np.array_equal(plain.annotations()["001"].index, plain.painted(6, 10, elsewhere=3))
    checked = plain.check()
    assert "1 partly outlined (2 slices in all), 2 with no annotation" in checked.summary and not checked.warnings
    assert list(scans_in(plain.path, 1)) == ["001", "002", "003"]


def test_without_a_terminal_the_missing_answer_is_named_and_can_be_given_later(plain):
    assert "--update --slices painted" in plain.draft()
    assert "nothing says which slices" in plain.refusal()
    plain.draft("--update", "--slices", "painted", "--classes", "liver,tumour")
    assert "tumour" in plain.check().summary


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_is_asked(plain):
    ours, theirs = os.openpty()
    os.write(ours, b"liver,tumour\npainted\n")
    command = [sys.executable, "-c", "from monai_semiweak.cli import main; main()", "draft", plain.path]
    subprocess.run(command, stdin=theirs, stdout=theirs, stderr=theirs, check=True, timeout=60)
    assert b"The masks hold 1, 2." in os.read(ours, 4096)
    os.close(ours), os.close(theirs)
    manifest = Manifest.load(plain.path / "manifest.yaml")
    assert (list(manifest.classes), manifest.slices) == (["background", "liver", "tumour"], "painted")


@pytest.mark.parametrize(
    ("values", "text", "expected"),
    [
        ((1, 4), "a,b", {"a": 1, "b": 4}),
        ((255, 255), "background;a", {"a": 255}),
        ((1, 3), "a,b,c", {"a": 1, "b": 2, "c": 3}),
        ((1, 2), "b=2,a", {"a": 1, "b": 2}),
        ((1, 255), "a", {"a": 1}),
        ((1, 9), "a,unannotated=9", {"a": 1}),
        ((1, 2), "a", "does not fit"),
        ((1, 2), "a,a", "given twice"),
        ((1, 2), "a:1,b:2", "not understood"),
    ],
)
def test_names_find_their_values(plain, values, text, expected):
    plain.volume("001_mask.nii", np.array([0, *values], np.int16)[plain.truth])
    output = plain.draft("--slices", "all", "--classes", text)
    if isinstance(expected, str):
        assert expected in output and not plain.file("manifest.yaml").exists()
    else:
        assert Manifest.load(plain.path / "manifest.yaml").classes == {"background": 0} | expected
        plain.check()


def test_slicer_s_own_names_for_segments_take_the_classes_in_order(plain):
    plain.file("001_mask.nii").unlink()
    segmentation(plain, "001.nii.seg.nrrd", plain.painted(7), "Segment_1", "Segment_2")
    segmentation(plain, "002-final.seg.nrrd", plain.painted(7).clip(0, 1), "Liver")
    assert "002 (tumour)" in plain.draft("--classes", "liver,tumour", "--slices", "painted")
    found = plain.annotations()
    assert np.array_equal(found["001"].index, plain.painted(7, elsewhere=3))
    assert found["002"].candidates[:, 0, 0, 7].tolist() == [True, False, True]


def test_a_block_of_slices_needs_its_axis_only_where_slices_are_not_thick(plain):
    plain.volume("001_mask.nii", plain.truth)
    assert "--update --axis k" in plain.draft("--slices", "painted")
    plain.draft("--update", "--axis", "k")
    expected = plain.painted(*range(4, 12), elsewhere=3)
    assert np.array_equal(plain.annotations()["001"].index, expected)
    plain.affine = np.diag([1, 1, 5, 1])
    plain.manifest({"a": {"mask": plain.volume("a.nii", plain.truth)}}, slices="painted")
    assert np.array_equal(plain.annotations()["a"].index, expected)


def test_an_update_keeps_every_edit(plain):
    text = """# Our study
version: 2
classes: {liver: 01, tumour: 2}  # as in the protocol
slices: painted
cases:
  001: {image: 001.nii, mask: 001_mask.nii, slices: [1, 6, 10]}
  # He moved.
  no:
    image: "002.nii"
    patient: 1e3
"""
    plain.text("manifest.yaml", text)
    plain.volume("002_mask.nii", plain.painted(7) * 3 // 2)
    assert "Added 1 image.\nAdded the annotation of no." in plain.draft("--update")
    expected = text.replace("2} ", "2, class_3: 3}") + "    mask: 002_mask.nii\n  003: {image: 003.nii}\n"
    assert plain.file("manifest.yaml").read_text() == expected

    plain.text("manifest.yaml", expected.replace("  003: {image: 003.nii}\n", ""))
    assert "stays out" in plain.draft("--update")
    plain.draft("--update")
    assert list(plain.annotations()) == ["001", "no"] and not plain.open().unused


def test_an_update_of_a_known_layout(folder):
    folder.nnunet({"a": folder.truth, "b": None}).draft("--slices", "all")
    folder.nnunet({"b": folder.truth, "c": None})
    assert "labelsTr/b.nii.gz" in folder.check().warnings[0]
    folder.draft("--update")
    assert "2 fully outlined, 1 with no annotation" in folder.check().summary and not folder.open().unused


def test_every_unused_file_is_named_and_litter_is_not(plain):
    plain.draft("--slices", "painted")
    for name in ("002_mask.nii", "masks/003.nii", "004.nii", "test/005.nii", "._001.nii"):
        plain.volume(name, plain.truth)
    for name in ("001.voi", "notes.txt", "Thumbs.db", "F.mrk.json", "run/configs/plan.json", "run/report.html"):
        plain.text(name, '{"markups": []}')
    masks, images, others = plain.check().warnings
    assert "3 masks beside the data (002_mask.nii, masks/003.nii, F.mrk.json)" in masks and "--update" in masks
    assert "1 image beside the data (004.nii)" in images
    assert others.endswith("2 files that no case uses: 001.voi; notes.txt.")


def test_a_scan_that_is_called_corrected_is_no_mask(plain):
    plain.volume("001_bias_corrected.nii")
    assert "Found 4 images, 1 with a label" in plain.draft("--slices", "painted")


def test_a_refusal_names_unused_masks_too(folder):
    folder.nnunet({"a": None}).volume("labels/a.nii.gz", folder.truth)
    folder.text("labelsTr/a.npy", "")
    message = folder.refusal()
    assert "labels/a.nii.gz" in message and "labelsTr/a.npy" in message


def test_a_mask_that_is_named_like_a_scan_is_pointed_out(plain):
    write_scan(Scan(plain.truth[None], read_scan([plain.path / "001.nii"]).affine), plain.file("002_anna.nii"))
    plain.draft("--slices", "painted")
    assert "may be masks: 002_anna." in plain.check().warnings[0]
