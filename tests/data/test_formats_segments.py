"""Slicer segmentations and DICOM SEG."""

import sys

import highdicom as hd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import (
    classes_without_segment,
    read_label_map,
    read_labels,
    read_scan,
    segment_names,
    write_labels,
    write_scan,
)
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

CLASSES = Classes(("background", "left_lung", "Läsion"), (0, 7, 300))
SCAN = Scan(np.arange(336).reshape(1, 8, 7, 6), np.diag([-2.0, -2, 3, 1]))
LABELS = np.zeros(SCAN.shape, np.uint8)
LABELS[2:5, 1:3, 1], LABELS[3:6, 3:5, 4] = 1, 2
CROP = LABELS[2:6, 1:5, 1:5]


def slicer_file(path, layers, segments):
    """Layers on the grid of CROP, with segments as (name, layer, value), or only (name,) as old Slicer wrote them."""
    sizes = " ".join(map(str, np.shape(layers)))
    lines = [
        *("NRRD0004", "type: uchar", "dimension: 4", "space: left-posterior-superior", f"sizes: {sizes}"),
        *("space directions: none (2,0,0) (0,2,0) (0,0,3)", "kinds: list domain domain domain", "encoding: raw"),
        "space origin: (4,2,3)",
    ]
    for n, segment in enumerate(segments):
        lines += [f"Segment{n}_{key}:={text}" for key, text in zip(("Name", "Layer", "LabelValue"), segment)]
    path.write_bytes("\n".join([*lines, "\n"]).encode() + np.asarray(layers, np.uint8).tobytes("F"))
    return path


@pytest.mark.parametrize("name", ["a.seg.nrrd", "renamed.nrrd"])
@pytest.mark.parametrize(
    ("layers", "segments"),
    [
        ([np.choose(CROP, [0, 2, 1])], [("LÄSION", 0, 1), ("Left Lung", 0, 2), ("Segment_3", 0, 3)]),
        ([CROP == 2, CROP == 1], [("left lung", 1, 1), ("läsion", 0, 1)]),
        ([CROP == 2, CROP == 1], [("läsion",), ("left-lung",)]),
    ],
    ids=["reordered", "layered", "old"],
)
def test_cropped_segments_are_placed_by_geometry_and_mapped_by_name(tmp_path, name, layers, segments):
    path = slicer_file(tmp_path / name, layers, segments)
    assert np.array_equal(read_labels(path, SCAN, CLASSES), LABELS)
    assert np.array_equal(read_labels(path, SCAN, CLASSES, unannotated=[0]), np.where(LABELS, LABELS, 3))


def test_overlap_needs_a_priority(tmp_path):
    path = slicer_file(tmp_path / "a.seg.nrrd", [CROP > 0, CROP == 2], [("left lung", 0, 1), ("läsion", 1, 1)])
    with pytest.raises(InputError, match="'left_lung' and 'Läsion' overlap in 6 voxel.*priority"):
        read_labels(path, SCAN, CLASSES)
    assert np.array_equal(read_labels(path, SCAN, CLASSES, priority=["Läsion"]), LABELS)
    assert np.array_equal(read_labels(path, SCAN, CLASSES, priority=["left lung", "Läsion"]), LABELS > 0)
    assert segment_names(path) == {"left lung": 1, "läsion": 2}
    assert np.array_equal(read_label_map(path).voxels[0], CROP)


def test_unknown_and_absent_segments(tmp_path):
    path = slicer_file(tmp_path / "a.seg.nrrd", [CROP], [("left lung", 0, 1), ("liver", 0, 2)])
    assert classes_without_segment(path, CLASSES) == ("Läsion",)
    with pytest.raises(InputError, match="a.seg.nrrd names the segment 'liver'"):
        read_labels(path, SCAN, CLASSES)
    with pytest.raises(InputError, match="value 2, which no segment has"):
        read_labels(slicer_file(path, [CROP], [("left lung", 0, 1)]), SCAN, CLASSES)


def test_a_written_segmentation_has_names_colours_and_the_users_values(tmp_path):
    path = write_labels(LABELS, SCAN, tmp_path / "a.1", CLASSES, seg_nrrd=True)
    image = sitk.ReadImage(str(path))
    assert path.name == "a.1.seg.nrrd"
    assert np.array_equal(sitk.GetArrayFromImage(image).T, np.choose(LABELS, CLASSES.values))
    assert image.GetMetaData("Segment0_Color") != image.GetMetaData("Segment1_Color")
    assert segment_names(path) == {"left_lung": 7, "Läsion": 300}
    no_background = Classes(("air", "lung", "lesion"), (0, 1, 2), background=False)
    path = write_labels(LABELS, SCAN, tmp_path / "b", no_background, seg_nrrd=True)
    assert np.array_equal(read_labels(path, SCAN, no_background), LABELS)


def test_a_segmentation_lies_over_a_picture_as_itk_shows_it(tmp_path):
    write_scan(Scan(SCAN.voxels[..., 1:2].astype(np.uint8), np.eye(4)), tmp_path / "a.png")
    scan = read_scan([tmp_path / "a.png"])
    path = write_labels(LABELS[..., 1:2], scan, tmp_path / "a", CLASSES, seg_nrrd=True)
    assert sitk.ReadImage(str(path))[:, :, 0].GetDirection() == sitk.ReadImage(str(scan.source)).GetDirection()
    assert np.array_equal(read_labels(path, scan, CLASSES), LABELS[..., 1:2])
    with pytest.raises(InputError, match="a.png has no geometry"):
        read_labels(slicer_file(path, [CROP == 1], [("left lung", 0, 1)]), scan, CLASSES)


def dicom_seg(path, kind):
    """LABELS as highdicom writes them for SCAN, with the empty frames left out."""
    sources, (study, series, frame) = [], (hd.UID() for _ in range(3))
    for k in range(SCAN.shape[2]):
        source = pydicom.Dataset()
        source.update(dict.fromkeys(("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "StudyID"), ""))
        source.update(dict.fromkeys(("AccessionNumber", "StudyDate", "StudyTime"), ""))
        source.StudyInstanceUID, source.SeriesInstanceUID, source.FrameOfReferenceUID = study, series, frame
        source.SOPClassUID, source.Modality = pydicom.uid.CTImageStorage, "CT"
        source.ImagePositionPatient, source.ImageOrientationPatient = [0, 0, 3 * k], [1, 0, 0, 0, 1, 0]
        source.PixelSpacing, source.SliceThickness = [2, 2], 5
        source.set_pixel_data(SCAN.voxels[0, ..., k].T.astype(np.uint16), "MONOCHROME2", 16)
        sources.append(source)
    tissue = pydicom.sr.codedict.codes.SCT.Tissue
    segments = [hd.seg.SegmentDescription(n, CLASSES.names[n], tissue, tissue, "MANUAL") for n in (1, 2)]
    seg = hd.seg.Segmentation(
        *(sources, LABELS.T, kind, segments, hd.UID(), 1, hd.UID(), 1, "test", "test", "1", "1"),
        specific_character_set="ISO_IR 192",
    )
    seg.save_as(path)
    return path


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_dicom_seg_with_frames_left_out(tmp_path, kind):
    path = dicom_seg(tmp_path / "seg.dcm", kind)
    assert np.array_equal(read_labels(path, SCAN, CLASSES), LABELS)
    seg = pydicom.dcmread(path)
    seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].pop("SpacingBetweenSlices", None)
    seg.save_as(tmp_path / "SEG0001")
    assert np.array_equal(read_labels(tmp_path / "SEG0001", SCAN, CLASSES), LABELS)


@pytest.mark.filterwarnings("ignore")
def test_dicom_seg_names_its_extra(tmp_path, monkeypatch):
    path = dicom_seg(tmp_path / "seg.dcm", "BINARY")
    monkeypatch.setitem(sys.modules, "highdicom", None)
    with pytest.raises(InputError, match=r"monai_semiweak\[dicom\]"):
        read_label_map(path)


def test_the_real_dicom_seg_and_nrrd_livers_agree(shared_data):
    folder = shared_data / "formats" / "dicom"
    scan, liver = read_scan([folder / "ct-3slice"]), Classes(("background", "liver"), (0, 1))
    labels = read_labels(folder / "liver.dcm", scan, liver)
    assert np.array_equal(labels, read_labels(folder / "liver_seg.nrrd", scan, liver))
    assert 20 < np.median(scan.voxels[0][labels == 1]) < 80  # Hounsfield units
    organs = Classes(("background", "liver", "spine"), (0, 1, 5))
    assert np.median(scan.voxels[0][read_labels(folder / "liver_spine_gapped_seg.nrrd", scan, organs) == 2]) > 150
    colours = Classes(("background", *segment_names(folder / "partial_overlaps.dcm")), tuple(range(6)))
    with pytest.raises(InputError, match="overlap"):
        read_labels(folder / "partial_overlaps.dcm", scan, colours)


def test_the_real_slicer_files_land_on_their_organs(shared_data):
    folder = shared_data / "formats" / "slicer"
    scan = read_scan([folder / "CTChest4.nrrd"])
    names = sorted(segment_names(folder / "SegmentationOverlapping.seg.nrrd"))
    classes = Classes(("background", *names), tuple(range(9)))
    labels = read_labels(folder / "Segmentation.seg.nrrd", scan, classes)
    right, left = (labels == classes.names.index(f"{side} lung") for side in ("right", "left"))
    assert np.median(scan.voxels[0][right | left]) < -700
    assert (np.argwhere(right).mean(0) - np.argwhere(left).mean(0)) @ scan.affine[0, :3] > 50
    with pytest.raises(InputError, match="overlap"):
        read_labels(folder / "SegmentationOverlapping.seg.nrrd", scan, classes)
    organs_first = [name for name in names if name != "overlapping sphere"]
    layered = read_labels(folder / "SegmentationOverlapping.seg.nrrd", scan, classes, priority=organs_first)
    assert np.array_equal(layered[labels > 0], labels[labels > 0])
