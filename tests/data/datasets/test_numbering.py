"""Slices that were read off 3D Slicer, which from version 5.8 reverses the k of a left-handed scan."""

import nibabel as nib
import numpy as np
import pytest

from monai_semiweak.data.layouts import open_dataset
from monai_semiweak.errors import InputError

LAS = np.array([[-1.0, 0, 0, 4], [0, 1, 0, -3], [0, 0, 2.5, -10], [0, 0, 0, 1]])  # k 3 is at S -2.5, and Slicer's k 8
DENSE = np.zeros((16, 16, 12), np.int16)
DENSE[4:12, 4:12, 1:11] = 1


@pytest.fixture
def load(tmp_path):
    def load(case, top="", *, version=2, mask=DENSE, affine=LAS, **files):
        image = np.random.default_rng(0).normal(DENSE * 10).astype(np.float32)
        for name, voxels in ({"a": image, "mask": mask} | files).items():
            nib.save(nib.Nifti1Image(voxels, affine), tmp_path / f"{name}.nii")
        text = f"version: {version}\nclasses: {{liver: 1, cyst: 2}}\n{top}\ncases:\n  a: {{image: a.nii, {case}}}\n"
        (tmp_path / "manifest.yaml").write_text(text)
        return open_dataset(tmp_path).cases[0].load()[1]

    return load


def annotated(annotation):
    return np.flatnonzero((annotation.index != 3).any((0, 1))).tolist()


@pytest.mark.parametrize(
    ("case", "top"),
    [
        ("mask: mask.nii, slices: [S -2.5 mm]", ""),
        ("mask: mask.nii, slices: [S: -2.5000mm]", ""),
        ("mask: mask.nii", "slices: {k: ['(L 1.0, A 2.0, I 2.5)']}"),
        ("mask: mask.nii, slices: [8]", "numbering: slicer_5.8"),
        ("mask: mask.nii, slices: [3], numbering: file", "numbering: slicer_5.8"),
        ("mask: mask.nii", "tables: {slices: slices.csv}"),
        ("slice_labels: {k: {I 2.5: []}}", ""),
        ("points: [{class: liver, i: 5, j: 5, k: 8}]", "numbering: slicer_5.8"),
        ("boxes: [{class: liver, i: [4, 11], j: [4, 11], k: 8}], exhaustive_boxes: [8]", "numbering: slicer_5.8"),
    ],
)
def test_each_way_to_name_a_slice_gives_that_slice(load, tmp_path, case, top):
    (tmp_path / "slices.csv").write_text("case;slice\na;S: -2,5mm\n")
    assert annotated(load(case, top)) == [3]


def test_slicer_numbers_a_right_handed_scan_as_its_file_does(load):
    for top in "", "numbering: slicer_5.8":
        assert annotated(load("mask: mask.nii, slices: [8]", top, affine=np.diag([1.0, 1, 2.5, 1]))) == [8]


@pytest.mark.parametrize("case", ["mask: mask.nii, slices: [8]", "points: [{class: liver, i: 5, j: 5, k: 8}]"])
def test_a_number_that_could_mean_two_slices_is_refused_and_an_old_manifest_keeps_its_meaning(load, case):
    with pytest.raises(InputError, match="k 8 could be that at S 10.0 mm or that at S -2.5 mm"):
        load(case)
    old = load(case, version=1)
    assert annotated(old) == [8] and "other end" in old.notes[0].text


def test_a_mask_that_is_painted_on_the_typed_slices_leaves_no_doubt(load):
    assert annotated(load("mask: mask.nii, slices: [0, 3]", mask=DENSE * (np.arange(12) == 3))) == [0, 3]


@pytest.mark.parametrize(
    ("slices", "message"),
    [("[S 1 cm]", "not understood"), ("[S -2,5]", "decimal point"), ("[R 1, A 2, S 0]", "no slice along k")],
)
def test_a_position_that_is_mistyped_is_refused(load, slices, message):
    with pytest.raises(InputError, match=message):
        load(f"mask: mask.nii, slices: {slices}")


def test_overrides_replace_what_contradicts_them_and_leave_the_rest(load):
    later = np.full(DENSE.shape, -1, np.int16)
    later[..., 3] = 0
    later[1:3, 1:3, 3] = 7
    case = (
        "boxes: [{class: liver, i: [4, 11], j: [4, 11], k: [1, 10]}], exhaustive_boxes: true, numbering: file, "
        "points: [{class: liver, i: 5, j: 5, k: 3}, {class: liver, i: 5, j: 5, k: 4}]"
    )
    before = load(case)
    after = load(f"{case}, overrides: {{file: later.nii, classes: {{liver: 9, cyst: 7}}}}", later=later)
    np.testing.assert_array_equal(after.index[..., 3], 2 * (later[..., 3] == 7))
    np.testing.assert_array_equal(np.delete(after.candidates, 3, 3), np.delete(before.candidates, 3, 3))
    assert [one.region.start for one in after.presences if one.kind == "point"] == [(5, 5, 4)]
