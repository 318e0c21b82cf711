"""MONAI Label's own task for bundles, on a pretrained one."""

import sys
from pathlib import Path
from unittest.mock import MagicMock

import nibabel as nib
import numpy as np
import pytest

from monai_semiweak.bundle import load_model
from monai_semiweak.data.formats import read_scan

pytest.importorskip("monailabel")
CARDIAC = Path(__file__).parents[2] / "bundles" / "cardiac_mri"


@pytest.mark.parametrize("orientation", [[[0, 1], [1, 1], [2, 1]], [[0, -1], [1, -1], [2, 1]]], ids=["RAS", "LPS"])
def test_it_segments_the_right_way_round(heart, orientation, tmp_path, monkeypatch):
    # The light install lacks these, which the task imports and does not use.
    for name in "torchvision", "torchvision.utils", "shapely", "shapely.geometry", "skimage", "skimage.measure":
        monkeypatch.setitem(sys.modules, name, MagicMock())
    from monailabel.tasks.infer.bundle import BundleInferTask

    nib.save(heart.as_reoriented(orientation), tmp_path / "heart.nii.gz")
    task = BundleInferTask(str(CARDIAC), {})
    file, _ = task({"image": str(tmp_path / "heart.nii.gz"), "device": "cpu", "result_extension": ".nii.gz"})
    scan, labels = read_scan([tmp_path / "heart.nii.gz"]), read_scan([Path(file)])
    Path(file).unlink()
    assert task.labels == {"right_ventricle": 1, "myocardium": 2, "left_ventricle": 3}
    assert (
        np.allclose(labels.affine, scan.affine)
        and (labels.voxels[0] == load_model(CARDIAC).segment(scan)).mean() > 0.999
    )
    centre = nib.affines.apply_affine(labels.affine, np.argwhere(labels.voxels[0] == 3).mean(0))
    assert np.allclose(centre[:2], (84 * 1.5, 56 * 1.5), atol=3)
