"""From files to files, with a stand-in for the network: whatever is bright is the lesion."""

from types import SimpleNamespace

import highdicom as hd
import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import torch

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import is_untouched, read_labels, read_scan
from monai_semiweak.engine.inference.loading import load_plan
from monai_semiweak.engine.inference.prediction import FolderPredictor, scans_for
from monai_semiweak.errors import InputError
from tests.data.test_formats import OBLIQUE, PLAIN, VOXELS, save

CLASSES = Classes(("background", "Läsion"), (0, 1))
BRIGHT = VOXELS > 500


@pytest.fixture
def predict(tmp_path, request):
    plan = load_plan(request.config.rootpath / "bundles" / "hippocampus_mri")
    plan = plan.changed({"classes": vars(CLASSES), "inference": {"one_piece": []}})
    (tmp_path / "in").mkdir()

    def run(segment=lambda scan: (scan.voxels[0] > 500).astype(np.uint8), **options):
        model = SimpleNamespace(plan=plan, training_scans=None)
        model.predict = lambda scan: SimpleNamespace(labels=segment(scan), probabilities=torch.ones(2, 1).byte())
        return FolderPredictor(model, scans_for(model, tmp_path / "in"), tmp_path / "out", **options).run()

    return run


def correct(path):
    image = nib.load(path)
    values = np.array(image.dataobj)
    values[0, 0, 0] ^= 1
    nib.save(nib.Nifti1Image(values, None, image.header), path)
    return path.read_bytes()


def test_overwrite_keeps_a_corrected_prediction_and_replaces_the_rest(tmp_path, predict):
    for name in "ab":
        save(tmp_path / "in" / f"{name}.nii.gz")
    a, b = predict()
    corrected = correct(a)
    assert predict(lambda scan: np.ones(scan.shape, np.uint8), overwrite=True) == [b]
    assert a.read_bytes() == corrected and nib.load(b).get_fdata().all()


def test_a_correction_saved_during_the_run_is_kept(tmp_path, predict):
    save(tmp_path / "in" / "a.nii.gz")
    (a,), saved = predict(), []
    with pytest.raises(InputError, match="corrected while"):
        predict(lambda scan: saved.append(correct(a)) or np.ones(scan.shape, np.uint8), overwrite=True)
    assert [a.read_bytes()] == saved


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".mha"])
def test_a_cine_is_segmented_frame_by_frame_into_one_file(tmp_path, predict, ending):
    cine = np.stack([VOXELS, -VOXELS, VOXELS[::-1]], -1)
    image = sitk.ReadImage(save(tmp_path / "cine.nii", cine))
    sitk.WriteImage(image, tmp_path / "in" / f"a{ending}")
    (path,) = predict()
    labels = sitk.ReadImage(path)
    assert np.array_equal(sitk.GetArrayFromImage(labels).T, cine > 500) and is_untouched(path)
    assert labels.GetOrigin() == pytest.approx(image.GetOrigin())
    with pytest.raises(InputError, match="3 frames.*without --seg-nrrd"):
        predict(seg_nrrd=True)


@pytest.mark.parametrize("ending", [".img", ".img.gz", ".mgz", ".gipl", ".gipl.gz"])
def test_analyze_mgz_and_gipl_are_predicted(tmp_path, predict, ending):
    path = tmp_path / "in" / f"a{ending}"
    save(path) if "gipl" in ending else nib.save(nib.Nifti1Image(VOXELS, PLAIN), path)
    written = nib.load(*predict())
    assert np.array_equal(written.dataobj, BRIGHT)
    np.testing.assert_allclose(written.affine, read_scan([path]).affine, atol=1e-4)


@pytest.mark.filterwarnings("ignore")
def test_dicom_seg_refers_to_the_images_that_it_was_made_on(tmp_path, predict):
    save(tmp_path / "in" / "b.nii")
    with pytest.raises(InputError, match="came as DICOM"):
        predict(dicom_seg=True)
    series = save(tmp_path / "in" / "a", VOXELS, OBLIQUE)
    path, other = predict(dicom_seg=True)
    assert (path.name, other.name) == ("a.dcm", "b.nii")
    seg = hd.seg.segread(path)
    for source in map(pydicom.dcmread, series.iterdir()):
        mask = seg.get_pixels_by_source_instance([source.SOPInstanceUID])[0, ..., 0]
        assert np.array_equal(mask, source.pixel_array + float(source.RescaleIntercept) > 500)
        assert seg.StudyInstanceUID == source.StudyInstanceUID
    assert np.array_equal(read_labels(path, read_scan([series]), CLASSES), BRIGHT)
    assert predict(dicom_seg=True, overwrite=True) == [path, other]
    seg = pydicom.dcmread(path)
    seg.SegmentSequence[0].SegmentLabel = "cyst"
    seg.save_as(path)
    assert predict(dicom_seg=True, overwrite=True) == [other]
