import json

import nibabel as nib
import numpy as np
import pytest


@pytest.fixture(scope="session")
def write_squares():
    """Writes eight 2D images, each with a bright and a dark square."""

    def write(folder):
        rng = np.random.default_rng(0)
        for part in ("imagesTr", "labelsTr"):
            (folder / part).mkdir(parents=True)
        for case in range(8):
            labels = np.zeros((16, 16, 1), np.uint8)
            labels[1 + case : 6 + case, 2:7], labels[8:13, 9:14] = 1, 2
            image = (np.array([0, 3, -3])[labels] + rng.normal(size=labels.shape)).astype(np.float32)
            nib.save(nib.Nifti1Image(image, np.eye(4)), folder / "imagesTr" / f"case{case}_0000.nii")
            nib.save(nib.Nifti1Image(labels, np.eye(4)), folder / "labelsTr" / f"case{case}.nii")
        labels = {"background": 0, "bright": 1, "dark": 2}
        description = {"channel_names": {"0": "MRI"}, "labels": labels, "file_ending": ".nii"}
        (folder / "dataset.json").write_text(json.dumps(description))
        return folder

    return write


@pytest.fixture(scope="session")
def squares(write_squares, tmp_path_factory):
    return write_squares(tmp_path_factory.mktemp("squares"))
