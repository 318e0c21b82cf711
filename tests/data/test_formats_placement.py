"""Headers that programs read differently, or that lost something. A mask stays on the voxels where it was drawn."""

import itertools

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from monai_semiweak.data.formats import read_labels, read_scan, write_labels
from monai_semiweak.errors import InputError
from tests.data.test_formats import CLASSES, LABELS, OBLIQUE, PLAIN, SHAPE, VALUES, VOXELS, save, shift

MIRRORED = PLAIN @ shift(6, 0, 0) @ np.diag([-1, 1, 1, 1])
SPACING = np.diag([0.7, 0.9, 2.5, 1])


def two_transforms(path, voxels, sform, codes):
    image = nib.Nifti1Image(voxels, None)
    image.set_qform(PLAIN, codes[0])
    image.set_sform(sform, codes[1])
    nib.save(image, path)
    return path


def drawn_in_itk(image_path, path, crop=np.s_[:, :, :]):
    mask = sitk.GetImageFromArray(VALUES.T)
    mask.CopyInformation(sitk.ReadImage(image_path))
    sitk.WriteImage(mask[crop], path)
    return path


def same_grid_in_itk(one, other):
    one, other = map(sitk.ReadImage, (one, other))
    return np.allclose(*((*image.GetOrigin(), *image.GetSpacing(), *image.GetDirection()) for image in (one, other)))


@pytest.mark.parametrize("sform", [PLAIN @ shift(1, -1, 0), MIRRORED, OBLIQUE], ids=["moved", "mirrored", "turned"])
@pytest.mark.parametrize("codes", [(1, 2), (1, 1), (2, 4), (0, 0)], ids=str)
def test_a_mask_may_be_saved_in_either_transform(tmp_path, sform, codes):
    image = two_transforms(tmp_path / "a.nii", VOXELS, sform, codes)
    scan = read_scan([image])
    masks = [
        drawn_in_itk(image, tmp_path / "itk.nii"),
        drawn_in_itk(image, tmp_path / "itk.nrrd"),
        save(tmp_path / "nibabel.nii", VALUES, nib.load(image).affine),
        two_transforms(tmp_path / "copied.nii", VALUES, sform, codes),
        write_labels(LABELS, scan, tmp_path / "ours", CLASSES),
        write_labels(LABELS, scan, tmp_path / "ours", CLASSES, seg_nrrd=True),
    ]
    for mask in masks:
        assert np.array_equal(read_labels(mask, scan, CLASSES), LABELS), mask.name
    assert same_grid_in_itk(image, masks[-1]) and same_grid_in_itk(image, masks[-2])
    part = np.s_[2:5, 1:4, 1:3]
    assert np.array_equal(
        read_labels(drawn_in_itk(image, tmp_path / "b.nrrd", part), scan, CLASSES)[part], LABELS[part]
    )


def test_a_cropped_nifti_that_fits_both_transforms_is_refused(tmp_path):
    image = two_transforms(tmp_path / "a.nii", VOXELS, PLAIN @ shift(1, -1, 0), (1, 2))
    with pytest.raises(InputError, match="a.nii lies: its qform and sform disagree"):
        read_labels(drawn_in_itk(image, tmp_path / "b.nii", np.s_[2:5, 1:4, 1:3]), read_scan([image]), CLASSES)


def test_a_mask_s_stale_qform_does_not_undo_its_mirroring(tmp_path):
    mask = two_transforms(tmp_path / "mask.nii", VALUES[::-1], MIRRORED, (1, 2))
    assert np.array_equal(read_labels(mask, read_scan([save(tmp_path / "a.nii")]), CLASSES), LABELS)


NEAR = nib.affines.from_matvec(SPACING[:3, :3], [0.7, -0.9, 2.5])


@pytest.mark.parametrize("ending", [".nii", ".nrrd"])
@pytest.mark.parametrize(
    ("image", "mask"),
    [(NEAR, SPACING), (SPACING, NEAR), (NEAR, NEAR @ shift(1, 0, 0)), (NEAR @ np.diag([-1, 1, 1, 1]), NEAR)],
    ids=["mask", "image", "moved", "axes"],
)
def test_a_lost_origin_is_settled_by_the_layout_or_refused(tmp_path, ending, image, mask):
    scan, path = read_scan([save(tmp_path / "a.nii", VOXELS, image)]), save(tmp_path / f"b{ending}", VALUES, mask)
    assert np.array_equal(read_labels(path, scan, CLASSES, by_index=True), LABELS)
    with pytest.raises(InputError, match="lies elsewhere\n.*voxel by voxel"):
        read_labels(path, scan, CLASSES)


def test_a_channel_that_lost_its_origin_is_not_shifted(tmp_path):
    paths = [save(tmp_path / "a.nii", VOXELS, NEAR), save(tmp_path / "b.nii", VOXELS, SPACING)]
    assert np.array_equal(*read_scan(paths, by_index=True).voxels)
    with pytest.raises(InputError, match="lies elsewhere"):
        read_scan(paths)


def test_pairing_by_index_still_follows_a_true_reorientation(tmp_path):
    scan = read_scan([save(tmp_path / "a.nii")])
    for axes in itertools.product((1, -1), repeat=3):
        nib.save(nib.Nifti1Image(VALUES, PLAIN).as_reoriented(np.column_stack([range(3), axes])), tmp_path / "b.nii")
        assert np.array_equal(read_labels(tmp_path / "b.nii", scan, CLASSES, by_index=True), LABELS)


@pytest.mark.parametrize("ending", [".img", ".mgz", ".gipl"])
def test_labels_in_other_formats(tmp_path, ending):
    image, mask = save(tmp_path / "a.nii", VOXELS, OBLIQUE), tmp_path / f"b{ending}"
    drawn_in_itk(image, mask) if ending == ".gipl" else nib.save(nib.Nifti1Image(VALUES, OBLIQUE), mask)
    assert np.array_equal(read_labels(mask, read_scan([image]), CLASSES), LABELS)


def test_true_analyze_has_no_geometry_to_shift_a_mask_by(tmp_path):
    for name, voxels in {"a.img": VOXELS, "b.img": VALUES}.items():
        nib.save(nib.AnalyzeImage(voxels, PLAIN), tmp_path / name)
    scan = read_scan([tmp_path / "a.img"])
    for mask in tmp_path / "b.img", drawn_in_itk(scan.source, tmp_path / "c.nii"):
        assert np.array_equal(read_labels(mask, scan, CLASSES), LABELS)
    assert same_grid_in_itk(scan.source, write_labels(LABELS, scan, tmp_path / "out", CLASSES))
    centred = nib.affines.from_matvec(SPACING[:3, :3], -np.multiply(SHAPE, [0.35, 0.45, 1.25]))
    other = read_scan([save(tmp_path / "d.nii", VOXELS, centred)])
    assert np.array_equal(read_labels(tmp_path / "b.img", other, CLASSES, by_index=True), LABELS)
    with pytest.raises(InputError, match="lies elsewhere"):
        read_labels(tmp_path / "b.img", other, CLASSES)
