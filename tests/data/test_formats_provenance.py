"""Telling an untouched prediction from a corrected one."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image, PngImagePlugin

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import write_labels
from monai_semiweak.data.formats.provenance import is_model_labelled, is_untouched
from monai_semiweak.data.scan import Scan

LABELS = np.random.default_rng(0).integers(0, 2, (7, 6, 1)).astype(np.uint8)


def edit(path, change):
    """Save the file again as an editor would, with its header's text."""
    if path.suffix in (".png", ".tif"):
        with Image.open(path) as picture:
            pixels = np.array(picture)
            text = picture.info.get("Description") or picture.getexif()[270]
        pixels[0, 0] = (pixels[0, 0] == 0) if change else pixels[0, 0]
        info = PngImagePlugin.PngInfo()
        info.add_text("Description", text)
        Image.fromarray(pixels).save(path, pnginfo=info, description=text)
    else:
        image = sitk.ReadImage(path)
        image[0, 0, 0] = int(image[0, 0, 0] == 0) if change else image[0, 0, 0]
        wider = sitk.Cast(image, sitk.sitkInt32)
        for key in image.GetMetaDataKeys():
            wider.SetMetaData(key, image.GetMetaData(key))
        wider.SetMetaData("ITK_FileNotes", image.GetMetaData("descrip" if ".nii" in path.name else "Description"))
        sitk.WriteImage(wider, path)


@pytest.mark.parametrize("value", [1, 300, 0xFF0000])
@pytest.mark.parametrize("ending", [".nii.gz", ".nii", ".nrrd", ".mha", ".png", ".tif", ".seg.nrrd"])
def test_one_corrected_voxel_shows_and_saving_again_does_not(tmp_path, ending, value):
    like, classes = Scan(LABELS[None], np.eye(4), tmp_path / f"a{ending}"), Classes(("background", "x"), (0, value))
    path = write_labels(LABELS, like, tmp_path / "out", classes, seg_nrrd=ending == ".seg.nrrd")
    assert is_untouched(path)
    edit(path, change=False)
    assert is_untouched(path)
    edit(path, change=True)
    assert is_model_labelled(path) and not is_untouched(path)


def test_a_mark_with_no_digest_may_have_been_corrected(tmp_path):
    image = nib.Nifti1Image(LABELS, np.eye(4))
    image.header["descrip"] = "model-labelled by monai_semiweak"
    nib.save(image, tmp_path / "a.nii.gz")
    assert is_model_labelled(tmp_path / "a.nii.gz") and not is_untouched(tmp_path / "a.nii.gz")
