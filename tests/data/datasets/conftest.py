import json
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import yaml
from click.testing import CliRunner

from monai_semiweak.cli import main
from monai_semiweak.data.checks import check_dataset
from monai_semiweak.data.layouts import open_dataset
from monai_semiweak.errors import InputError


class Folder:
    """A dataset in the making. `truth` is a liver around a tumour."""

    affine = np.array([[-1.0, 0, 0, 30], [0, 1, 0, -10], [0, 0, 1.5, 5], [0, 0, 0, 1]])

    def __init__(self, path):
        self.path = path
        self.truth = np.zeros((24, 24, 16), np.int16)
        self.truth[6:18, 6:18, 4:12] = 1
        self.truth[10:14, 10:14, 6:10] = 2
        self.image = 100 * self.truth + np.random.default_rng(0).normal(0, 20, self.truth.shape).astype(np.float32)

    def file(self, name) -> Path:
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        return self.path / name

    def volume(self, name, voxels=None):
        nib.save(nib.Nifti1Image(self.image if voxels is None else voxels, self.affine), self.file(name))
        return name

    def text(self, name, content):
        self.file(name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
        return name

    def painted(self, *slices, axis=2, elsewhere=0):
        labels = np.full_like(self.truth, elsewhere)
        np.moveaxis(labels, axis, 0)[list(slices)] = np.moveaxis(self.truth, axis, 0)[list(slices)]
        return labels

    def manifest(self, cases, **settings):
        cases = {n: case | {"image": case.get("image") or self.volume(f"images/{n}.nii")} for n, case in cases.items()}
        self.text("manifest.yaml", yaml.safe_dump({"classes": {"liver": 1, "tumour": 2}, "cases": cases} | settings))
        return self

    def nnunet(self, masks, **extra):
        for name, labels in masks.items():
            self.volume(f"imagesTr/{name}_0000.nii.gz")
            if labels is not None:
                self.volume(f"labelsTr/{name}.nii.gz", labels)
        labels = {"background": 0, "liver": 1, "tumour": 2}
        self.text("dataset.json", {"channel_names": {"0": "CT"}, "labels": labels} | extra)
        return self

    def draft(self, *options):
        return CliRunner().invoke(main, ["draft", str(self.path), *map(str, options)], catch_exceptions=False).output

    def open(self):
        return open_dataset(self.path)

    def annotations(self):
        return {case.name: case.load()[1] for case in self.open().cases}

    def check(self):
        return check_dataset(self.open())

    def refusal(self):
        with pytest.raises(InputError) as caught:
            self.check()
        return str(caught.value).replace(str(self.path), "")


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "mes données v1.2")
