"""Multi-frame files, cines, tilted series and folders of single images, written by pydicom."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image
from pydicom import Dataset, uid

from monai_semiweak.data.formats import (
    find_scans,
    frames_of,
    is_image,
    is_untouched,
    read_labels,
    read_scan,
    write_labels,
)
from monai_semiweak.errors import InputError
from tests.data.test_formats import CLASSES, LABELS, OBLIQUE, PLAIN, TO_LPS, VALUES, VOXELS, save

TILTED = PLAIN + np.outer([0, 0.8, 0, 0], [0, 0, 1, 0])
SHUFFLED = [3, 0, 4, 1, 2]


def item(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def image(path, pixels, kind=uid.DigitalXRayImageStorageForPresentation, compress=False, **tags):
    file = item(SOPClassUID=kind, SeriesInstanceUID=uid.generate_uid(), StudyInstanceUID="1.2", Modality="MR")
    file.update(tags)
    file.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", 16)
    if compress:
        file.compress(uid.RLELossless)
    file.save_as(path, enforce_file_format=True)
    return path


def enhanced(path, slices=SHUFFLED, echoes=None, times=None, affine=OBLIQUE, **options):
    """Each frame has an intercept and a slope of its own. Its time point is added to its values."""
    lps, groups, pages = TO_LPS @ affine, [], []
    for n, k in enumerate(slices):
        time, slope = times[n] if times else 0, 1 / (1 + n % 3)
        pages.append(np.rint((VOXELS[..., k].T + time + 10 * n) / slope).astype(np.int16))
        groups.append(
            item(
                PlanePositionSequence=[item(ImagePositionPatient=(lps @ [0, 0, k, 1])[:3].round(6).tolist())],
                PixelValueTransformationSequence=[item(RescaleSlope=round(slope, 9), RescaleIntercept=-10 * n)],
                MREchoSequence=[item(EffectiveEchoTime=echoes[n] if echoes else 5.0)],
                FrameContentSequence=[item(TemporalPositionIndex=time + 1)],
            )
        )
    shared = item(
        PixelMeasuresSequence=[item(PixelSpacing=[0.9, 0.7], SliceThickness=4)],
        PlaneOrientationSequence=[item(ImageOrientationPatient=(lps[:3, :2] / [0.7, 0.9]).T.round(8).ravel().tolist())],
    )
    tags = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": groups}
    return image(path, np.stack(pages), uid.EnhancedMRImageStorage, FrameOfReferenceUID="1.3", **tags, **options)


@pytest.mark.parametrize("compress", [False, True])
def test_frames_out_of_order_with_a_slope_each_give_what_a_series_does(tmp_path, compress):
    scan = read_scan([enhanced(tmp_path / "a.dcm", compress=compress)])
    np.testing.assert_allclose(scan.voxels[0], VOXELS, atol=1e-3)
    np.testing.assert_allclose(scan.affine, OBLIQUE, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"slices": [0, 1, 0, 1], "echoes": [5.0, 5.0, 9.0, 9.0]}, "frame 1 of a.dcm and frame 3.*different echoes"),
        ({"slices": [0, 0, 1, 1], "echoes": [5.0, 9.0] * 2, "times": [0, 1] * 2}, "different echoes"),
        ({"slices": [0, 0, 1, 1]}, "copies"),
        ({"slices": [0, 1, 2, 4]}, "missing or uneven"),
        ({"slices": [0, 1, 0], "times": [0, 0, 1]}, "2 time points.*but 1"),
    ],
)
def test_a_multi_frame_file_has_the_checks_of_a_series(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        read_scan([enhanced(tmp_path / "a.dcm", **options)])


def test_time_points_are_frames(tmp_path):
    (tmp_path / "cine").mkdir()
    for time in 2, 0, 1:
        for file in save(tmp_path / str(time), VOXELS + time, OBLIQUE).iterdir():
            tags = pydicom.dcmread(file)
            tags.SeriesInstanceUID, tags.TriggerTime = "1.2.3", 45 * time + 10
            tags.save_as(tmp_path / "cine" / f"{2 - time}{file.name}")
    for path in tmp_path / "cine", enhanced(tmp_path / "a.dcm", SHUFFLED * 3, times=np.repeat([2, 0, 1], 5).tolist()):
        frames = [frame.voxels[0] for frame in frames_of(read_scan([path]), 1)]
        np.testing.assert_allclose(frames, [VOXELS + time for time in range(3)], atol=1e-3)


@pytest.mark.filterwarnings("ignore")
def test_a_dicom_seg_follows_the_order_of_its_source_s_frames(tmp_path):
    scan = read_scan([enhanced(tmp_path / "a.dcm")])
    path = write_labels(LABELS, scan, tmp_path / "out", CLASSES, dicom_seg=True)
    assert np.array_equal(read_labels(path, scan, CLASSES), LABELS) and is_untouched(path)
    assert not read_labels(
        write_labels(0 * LABELS, scan, tmp_path / "out", CLASSES, dicom_seg=True), scan, CLASSES
    ).any()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("multi_frame", [False, True])
def test_the_prediction_for_a_tilted_gantry_opens_in_itk_where_the_slices_are(tmp_path, multi_frame):
    scan = read_scan(
        [enhanced(tmp_path / "a.dcm", affine=TILTED) if multi_frame else save(tmp_path / "ct", affine=TILTED)]
    )
    written = sitk.ReadImage(write_labels(LABELS, scan, tmp_path / "out", CLASSES))
    assert np.array_equal(sitk.GetArrayFromImage(written).T, VALUES)
    for index in (0, 0, 0), (6, 5, 4):
        assert written.TransformIndexToPhysicalPoint(index) == pytest.approx((TO_LPS @ TILTED @ [*index, 1])[:3])
    seg = write_labels(LABELS, scan, tmp_path / "out", CLASSES, dicom_seg=True)
    assert np.array_equal(read_labels(seg, scan, CLASSES), LABELS)


def test_a_mask_that_was_drawn_on_itk_s_upright_stack_stays_on_its_voxels(tmp_path):
    series = save(tmp_path / "ct", affine=TILTED)
    mask = sitk.GetImageFromArray(VALUES.T)
    mask.CopyInformation(sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(series))))
    sitk.WriteImage(mask, tmp_path / "mask.nii")
    assert np.array_equal(read_labels(tmp_path / "mask.nii", read_scan([series]), CLASSES), LABELS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("ending", [".dcm", "", ".img"])
@pytest.mark.parametrize(
    "tags",
    [
        {"ImagerPixelSpacing": [0.2, 0.2]},
        {"SeriesInstanceUID": "1.2.3"},
        {"kind": uid.CTImageStorage, "ImagePositionPatient": [3, 4, 5], "PixelSpacing": [0.7, 0.7]},
    ],
    ids=["radiographs", "one series", "slices"],
)
def test_single_images_are_a_case_each_and_take_a_png_mask(tmp_path, ending, tags):
    folder = tmp_path / "images"
    folder.mkdir()
    paths = {f"c{k}": (image(folder / f"c{k}{ending}", VOXELS[..., k].T, **tags),) for k in range(3)}
    assert find_scans(folder, 1) == paths and not is_image(folder)
    Image.fromarray(VALUES[..., 0].T).save(tmp_path / "c0.png")
    scan = read_scan(paths["c0"])
    assert np.array_equal(scan.voxels[0], VOXELS[..., :1])
    assert np.array_equal(read_labels(tmp_path / "c0.png", scan, CLASSES), LABELS[..., :1])
    prediction = write_labels(LABELS[..., :1], scan, tmp_path / "out", CLASSES)
    assert np.array_equal(read_labels(prediction, read_scan([tmp_path / "c0.png"]), CLASSES), LABELS[..., :1])


@pytest.mark.filterwarnings("ignore")
def test_a_radiograph_takes_a_dicom_seg(tmp_path):
    scan = read_scan([image(tmp_path / "a.dcm", VOXELS[..., 0].T, ImagerPixelSpacing=[0.2, 0.2])])
    path = write_labels(LABELS[..., :1], scan, tmp_path / "out", CLASSES, dicom_seg=True)
    assert np.array_equal(read_labels(path, scan, CLASSES), LABELS[..., :1])


def test_slices_that_each_got_a_series_of_their_own_are_not_taken_for_patients(tmp_path):
    for file in save(tmp_path / "ct").iterdir():
        tags = pydicom.dcmread(file)
        tags.SeriesInstanceUID = uid.generate_uid()
        tags.save_as(file)
    assert list(find_scans(tmp_path / "ct", 1)) == ["ct"]
