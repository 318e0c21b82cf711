"""Images and label maps. Inputs are written by nibabel, SimpleITK, Pillow and pydicom directly, not by our writers."""

import itertools
import subprocess
import sys

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image
from scipy.spatial.transform import Rotation

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import label_path, read_label_map, read_labels, read_scan, write_labels, write_scan
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

CLASSES = Classes(("background", "core", "oedema", "enhancing"), (0, 1, 2, 4))
BINARY = Classes(("background", "cell"), (0, 255))
SHAPE = (7, 6, 5)
VOXELS = np.random.default_rng(0).integers(-1000, 1000, SHAPE).astype(np.int16)
LABELS = np.random.default_rng(1).integers(0, 4, SHAPE).astype(np.uint8)
VALUES = np.array(CLASSES.values, np.uint8)[LABELS]
PLAIN = nib.affines.from_matvec(np.diag([0.7, 0.9, 2.5]), [10, -20, 30])
FLIPPED = PLAIN @ np.diag([-1, 1, -1, 1])
OBLIQUE = nib.affines.from_matvec(Rotation.from_euler("xyz", [20, -35, 50], degrees=True).as_matrix()) @ PLAIN
SCAN = Scan(VOXELS[None], PLAIN)
FLAT = Scan(VOXELS[None, ..., :1], np.eye(4))
TO_LPS = np.diag([-1.0, -1, 1, 1])


def shift(*voxels):
    return nib.affines.from_matvec(np.eye(3), voxels)


def save(path, voxels=VOXELS, affine=PLAIN):
    """By the ending; a path without one becomes a DICOM series whose file names are out of order."""
    lps, spacing = TO_LPS @ affine, nib.affines.voxel_sizes(affine)
    if ".nii" in path.name:
        nib.save(nib.Nifti1Image(voxels, affine, dtype=voxels.dtype), path)
    elif path.suffix:
        image = sitk.GetImageFromArray(voxels.T, isVector=False)
        if voxels.ndim == 3:
            image.SetSpacing(spacing.tolist())
            image.SetOrigin(lps[:3, 3].tolist())
            image.SetDirection((lps[:3, :3] / spacing).ravel().tolist())
        image.SetMetaData("PatientName", "Patient^Secret")
        sitk.WriteImage(image, str(path))
    else:
        path.mkdir(exist_ok=True)
        series, study, space = (pydicom.uid.generate_uid() for _ in range(3))
        for k in range(voxels.shape[2]):
            file = pydicom.Dataset()
            file.SOPClassUID, file.Modality = pydicom.uid.CTImageStorage, "CT"
            file.SeriesInstanceUID, file.SeriesDescription, file.PatientName = series, "venous", "Patient^Secret"
            file.StudyInstanceUID, file.FrameOfReferenceUID = study, space
            file.ImagePositionPatient = (lps @ [0, 0, k, 1])[:3].round(6).tolist()
            file.ImageOrientationPatient = (lps[:3, :2] / spacing[:2]).T.ravel().round(8).tolist()
            file.PixelSpacing = spacing[1::-1].round(6).tolist()
            file.RescaleSlope, file.RescaleIntercept = 1, -1024 - k
            file.set_pixel_data((voxels[..., k].T + 1024 + k).astype(np.uint16), "MONOCHROME2", 16)
            file.save_as(path / f"IM{k * 3 % 5 + k // 5 * 5}", enforce_file_format=True)
    return path


def picture(path, pixels, palette=None):
    image = Image.fromarray(np.asarray(pixels, np.uint8))
    if palette:
        image.putpalette(palette)
    image.save(path)
    return path


@pytest.mark.parametrize("affine", [PLAIN, FLIPPED, OBLIQUE], ids=["plain", "flipped", "oblique"])
@pytest.mark.parametrize(
    ("given", "written"),
    [(".nii.gz",) * 2, (".nii",) * 2, (".nrrd",) * 2, (".mha",) * 2, (".mhd", ".mha"), ("", ".nii.gz")],
)
def test_every_format_gives_the_same_voxels_in_space_and_takes_labels_back(tmp_path, affine, given, written):
    folder = tmp_path / "Größe v1.2"
    folder.mkdir()
    scan = read_scan([save(folder / f"é image{given}", VOXELS, affine)])
    points = np.argwhere(np.ones(SHAPE))
    own = nib.affines.apply_affine(np.linalg.inv(scan.affine) @ affine, points)
    np.testing.assert_allclose(own, own.round(), atol=1e-3)
    own = tuple(own.round().astype(int).T)
    assert scan.voxels.dtype == np.int16
    assert np.array_equal(scan.voxels[0][own], VOXELS.ravel())

    labels = read_labels(save(tmp_path / "truth.nii.gz", VALUES, affine), scan, CLASSES)
    assert np.array_equal(labels[own], LABELS.ravel())
    path = write_labels(labels, scan, folder / "out" / "case 1.5", CLASSES)
    assert list(path.parent.iterdir()) == [path] == [label_path(scan.source, folder / "out" / "case 1.5")]
    assert path.name == f"case 1.5{written}"
    image = sitk.ReadImage(str(path))
    assert image.GetPixelID() == sitk.sitkUInt8
    places = nib.affines.apply_affine(TO_LPS @ affine, points).tolist()
    assert [image[image.TransformPhysicalPointToIndex(place)] for place in places] == VALUES.ravel().tolist()
    text = " ".join(map(image.GetMetaData, image.GetMetaDataKeys()))
    assert "model-labelled" in text and "Secret" not in text


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ""])
def test_sheared_grids_are_kept(tmp_path, ending):
    sheared = PLAIN.copy()
    sheared[1, 2] = 0.8
    scan = read_scan([save(tmp_path / f"tilted{ending}", VOXELS, sheared)])
    written = read_label_map(write_labels(LABELS, scan, tmp_path / "out", CLASSES))
    np.testing.assert_allclose([scan.affine, written.affine], [sheared, sheared], atol=1e-4)


def test_nifti_units_scaling_and_header_text(tmp_path):
    image = nib.Nifti1Image(VOXELS.astype(">i2"), np.diag([0.001, 0.002, 0.003, 1]), nib.Nifti1Header(endianness=">"))
    image.set_data_dtype(np.int16)
    image.header.set_xyzt_units("meter")
    image.header["descrip"] = image.header["db_name"] = "Secret"
    for slope, dtype in ((1, np.int16), (0.5, np.float32)):
        image.header.set_slope_inter(slope, -1024)
        nib.save(image, tmp_path / "a.nii")
        scan = read_scan([tmp_path / "a.nii"])
        assert scan.voxels.dtype == dtype
        assert np.array_equal(scan.voxels[0], VOXELS * slope - 1024)
    np.testing.assert_allclose(scan.spacing, [1, 2, 3], rtol=1e-6)
    path = write_labels(LABELS, scan, tmp_path / "out", CLASSES)
    assert np.array_equal(nib.load(path).affine, nib.load(tmp_path / "a.nii").affine)
    assert b"Secret" not in path.read_bytes()


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".mha"])
def test_two_axes_stay_two(tmp_path, ending):
    scan = read_scan([save(tmp_path / f"a{ending}", VOXELS[..., 0])])
    assert np.array_equal(scan.voxels, FLAT.voxels)
    path = write_labels(LABELS[..., :1], scan, tmp_path / "out", CLASSES)
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(str(path))).T, VALUES[..., 0])
    assert np.array_equal(read_labels(path, scan, CLASSES), LABELS[..., :1])


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".mha"])
def test_channels_in_one_file_or_several(tmp_path, ending):
    channels = np.stack([VOXELS, -VOXELS, 0 * VOXELS])
    apart = read_scan([save(tmp_path / f"{n}{ending}", voxels) for n, voxels in enumerate(channels)])
    together = read_scan([save(tmp_path / f"all{ending}", np.moveaxis(channels, 0, -1))])
    write_scan(apart, tmp_path / f"again{ending}")
    for scan in (apart, together, read_scan([tmp_path / f"again{ending}"])):
        assert np.array_equal(scan.voxels, channels)


def test_channels_on_other_grids_are_aligned_or_refused(tmp_path):
    first = save(tmp_path / "a.nii")
    turned = save(tmp_path / "b.nii", VOXELS[::-1], PLAIN @ shift(6, 0, 0) @ np.diag([-1, 1, 1, 1]))
    ramp = np.indices((5, 6, 5), np.int16)[0] * 2 - 1
    coarse = save(tmp_path / "c.nii", ramp, PLAIN @ shift(-1, 0, 0) @ np.diag([2, 1, 1, 1]))
    expected = [VOXELS, VOXELS, np.indices(SHAPE)[0]]
    np.testing.assert_allclose(read_scan([first, turned, coarse]).voxels, expected, atol=1e-3)
    with pytest.raises(InputError, match="far.nii.*covers 14%"):
        read_scan([first, save(tmp_path / "far.nii", VOXELS, PLAIN @ shift(6, 0, 0))])


@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        (np.where(LABELS, VOXELS, np.nan), "NaN"),
        (np.where(LABELS, VOXELS, -np.inf), "infinite"),
        (0 * VOXELS, "constant"),
        (VOXELS.astype(np.complex64), "complex"),
    ],
)
def test_unusable_voxels_are_named(tmp_path, voxels, cause):
    with pytest.raises(InputError, match=f"bad.nii.gz .*{cause}"):
        read_scan([save(tmp_path / "bad.nii.gz", voxels)])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("ending", [".nii", ".nii.gz", ".nrrd", ".mha", ".tif", ".png"])
def test_a_file_cut_anywhere_is_refused_or_whole(tmp_path, ending):
    path = tmp_path / f"cut{ending}"
    voxels = (FLAT if ending == ".png" else SCAN).voxels.astype(np.uint16)
    write_scan(Scan(voxels, PLAIN), path)
    content = path.read_bytes()
    for length in range(0, len(content), 11):
        path.write_bytes(content[:length])
        try:
            assert np.array_equal(read_scan([path]).voxels, voxels)
        except InputError as error:
            assert path.name in str(error)


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".mha"])
def test_a_damaged_byte_in_compressed_voxels_is_noticed(tmp_path, ending):
    path = tmp_path / f"damaged{ending}"
    write_scan(Scan(np.random.default_rng(0).integers(0, 999, (1, 40, 40, 40)), PLAIN), path)
    content = path.read_bytes()
    for place in range(5000, len(content), 9000):
        path.write_bytes(content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :])
        with pytest.raises(InputError, match=f"{path.name} (cannot be read|is truncated)"):
            read_scan([path])


def test_missing_and_unknown_files(tmp_path):
    (tmp_path / "a.npy").touch()
    for path, cause in (("b.nii", "does not exist"), ("a.npy", "no known image format"), ("", "no DICOM image")):
        with pytest.raises(InputError, match=cause):
            read_scan([tmp_path / path])


def test_a_huge_claim_is_refused_from_the_header(tmp_path):
    header = nib.Nifti1Header()
    header.set_data_shape((30000,) * 3)
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    (tmp_path / "a.nrrd").write_text("NRRD0004\ntype: uchar\ndimension: 3\nsizes: 30000 30000 30000\nencoding: raw\n\n")
    (tmp_path / "a.mha").write_text(
        "NDims = 3\nDimSize = 30000 30000 30000\nElementType = MET_UCHAR\nElementDataFile = LOCAL\n"
    )
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match="more than the limit"):
            read_scan([path])


def test_a_dicom_folder_must_be_one_whole_series(tmp_path):
    series = save(tmp_path / "ct")
    (series / "._IM0").write_bytes(b"litter")
    (series / "notes.txt").write_text("litter")
    assert read_scan([series]).shape == SHAPE
    middle = (series / "IM1").read_bytes()
    for name, content, cause in (
        ("extra", (save(tmp_path / "other") / "IM0").read_bytes(), "2 DICOM series.*venous"),
        ("extra", middle, "same position"),
        ("extra.dcm", b"", "extra.dcm cannot be read"),
        ("IM1", middle[:-20], "IM1 cannot be read"),
    ):
        (series / name).write_bytes(content)
        with pytest.raises(InputError, match=cause):
            read_scan([series])
        (series / name).unlink()
    with pytest.raises(InputError, match="missing or uneven slices: IM3 and IM4 are 5 mm apart"):
        read_scan([series])


def test_pictures_are_columns_by_rows(tmp_path):
    rgba = np.random.default_rng(0).integers(0, 256, (4, 6, 4))
    assert np.array_equal(read_scan([picture(tmp_path / "a.png", rgba)]).voxels[..., 0], rgba[..., :3].T)
    scan = read_scan([picture(tmp_path / "b.JPG", rgba[..., 0])])
    path = write_labels((rgba[..., :1] > 99).astype(np.uint8).swapaxes(0, 1), scan, tmp_path / "b", BINARY)
    assert path.name == "b.png"
    assert np.array_equal(Image.open(path), (rgba[..., 0] > 99) * 255)


def test_tiff_stacks(tmp_path):
    scan = read_scan([save(tmp_path / "a.tif")])
    assert np.array_equal(scan.voxels[0], VOXELS)
    path = write_labels(LABELS, scan, tmp_path / "out", CLASSES)
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(str(path))).T, VALUES)


def test_nifti_alone_never_loads_simpleitk(tmp_path):
    code = (
        "import sys, pathlib; from monai_semiweak.data.formats import read_scan;"
        "read_scan([pathlib.Path(sys.argv[1])]); sys.exit('SimpleITK' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, save(tmp_path / "a.nii.gz")], check=True)


@pytest.mark.parametrize(("marks", "dtype"), [([255], "u1"), ([-1], "i1"), ([5], "i8"), ([-1, 255], "f4")])
def test_unannotated_values_all_give_the_same(tmp_path, marks, dtype):
    values, expected = VALUES.astype(dtype), LABELS.copy()
    values[..., 1], values[..., 3], expected[..., [1, 3]] = marks[0], marks[-1], 4
    labels = read_labels(save(tmp_path / "a.nii", values), SCAN, CLASSES, marks)
    assert labels.dtype == np.uint8
    assert np.array_equal(labels, expected)


def test_rounding_errors_snap_and_other_values_are_refused(tmp_path):
    assert np.array_equal(read_labels(save(tmp_path / "a.nii", VALUES * 0.9999), SCAN, CLASSES), LABELS)
    for values, cause in (
        (LABELS, r"a.nii holds the undeclared label value\(s\) 3; the classes are 0 = background"),
        (VALUES / 2, "not whole numbers, such as 0.5"),
        (np.where(LABELS, VALUES, np.nan), "nan"),
        (np.stack([VALUES, VALUES], -1), "2 channels"),
    ):
        with pytest.raises(InputError, match=cause):
            read_labels(save(tmp_path / "a.nii", values), SCAN, CLASSES)
    assert not read_label_map(save(tmp_path / "a.nii", 0 * VALUES)).voxels.any()


def test_masks_in_grey_palette_and_colour(tmp_path):
    mask = LABELS[..., 0].T % 2
    like = read_scan([picture(tmp_path / "image.png", VOXELS[..., 0].T % 256)])
    red, by_index = Classes(BINARY.names, (0, 0xFF0000)), Classes(BINARY.names, (0, 1))
    for pixels, palette, classes in (
        (mask * 255, None, BINARY),
        (mask[..., None] * [255, 255, 255], None, BINARY),
        (mask[..., None] * [0, 0, 0, 255], None, BINARY),
        (1 - mask, [255, 255, 255, 0, 0, 0], BINARY),
        (1 - mask, [1, 1, 1, 0, 0, 0], by_index),
        (mask, [0, 0, 0, 255, 0, 0], by_index),
        (mask, [0, 0, 0, 255, 0, 0], red),
        (np.where(mask[..., None], [255, 0, 0, 128], [255, 255, 255, 0]), None, red),
    ):
        labels = read_labels(picture(tmp_path / "mask.png", pixels, palette), like, classes)
        assert np.array_equal(labels[..., 0].T, mask)
    path = write_labels(labels, like, tmp_path / "out", red)
    assert np.array_equal(Image.open(path), mask[..., None] * [255, 0, 0])
    with pytest.raises(InputError, match=r"16711680 \(0xFF0000\).*0xRRGGBB"):
        read_labels(path, like, BINARY)


def test_labels_in_any_orientation_land_on_the_same_voxels(tmp_path):
    image = nib.Nifti1Image(VALUES, OBLIQUE)
    for axes, flips in itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)):
        nib.save(image.as_reoriented(np.column_stack([axes, flips])), tmp_path / "a.nii")
        assert np.array_equal(read_labels(tmp_path / "a.nii", Scan(SCAN.voxels, OBLIQUE), CLASSES), LABELS)


def test_what_a_label_map_does_not_cover_is_unannotated(tmp_path):
    labels = read_labels(save(tmp_path / "a.nii", VALUES[:-1], PLAIN @ shift(2, 0, 0)), SCAN, CLASSES)
    assert (labels[:2] == 4).all()
    assert np.array_equal(labels[2:], LABELS[:-2])


@pytest.mark.parametrize(
    ("values", "affine", "like", "cause"),
    [
        (VALUES[:-1], PLAIN @ shift(50, 0, 0), PLAIN, "lies outside"),
        (VALUES, np.eye(4), shift(1, 1, 1), "a.nii has no geometry"),
        (VALUES, shift(1, 1, 1), np.eye(4), "the image has no geometry"),
        (VALUES[:-1], np.eye(4), np.eye(4), "6 x 6 x 5 voxels.*7 x 6 x 5 voxels"),
    ],
)
def test_labels_are_never_paired_by_index(tmp_path, values, affine, like, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(save(tmp_path / "a.nii", values, affine), Scan(SCAN.voxels, like), CLASSES)


@pytest.mark.parametrize("rest", [0, 255])
def test_a_finer_label_map_loses_no_mark_and_grows_no_structure(tmp_path, rest):
    fine = PLAIN @ np.diag([1 / 3, 1 / 3, 1 / 3, 1]) @ shift(-1, -1, -1)
    values, expected = np.full(np.multiply(SHAPE, 3), rest, np.uint8), np.full(SHAPE, 4 if rest else 0)
    values[0, 0, 0], expected[0, 0, 0] = 1, 1  # between the coarse voxels' centres, as the slice is
    values[..., 14], expected[..., 4] = 2, 2
    values[9:16, 9:15, 3:9], expected[3 : 6 if rest else 5, 3:5, 1:3] = 4, 3
    assert np.array_equal(read_labels(save(tmp_path / "a.nii", values, fine), SCAN, CLASSES, [255]), expected)
