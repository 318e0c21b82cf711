import json

import nibabel as nib
import numpy as np
import pytest

from monai_semiweak.data.phantoms import PHANTOMS, make_phantom, write_phantoms
from monai_semiweak.errors import InputError


def read(folder):
    return {path.name: np.asarray(nib.load(path).dataobj) for path in sorted(folder.iterdir())}


@pytest.mark.parametrize("kind", PHANTOMS)
def test_phantoms_are_seeded_varied_and_show_every_class(kind):
    (scan, labels), (again, _), (other, other_labels) = (make_phantom(kind, seed) for seed in (1, 1, 2))
    assert scan.voxels.shape == (len(PHANTOMS[kind].channels), *labels.shape)
    assert np.array_equal(scan.voxels, again.voxels)
    assert not np.array_equal(labels, other_labels)
    assert np.isfinite(other.voxels).all()
    assert set(np.unique(labels)) == set(np.unique(other_labels)) == set(range(len(PHANTOMS[kind].classes)))


def test_a_brain_is_zero_outside_in_all_channels_alike():
    scan, labels = make_phantom("brain", 0)
    outside = scan.voxels[0] == 0
    assert 0.5 < outside.mean() < 0.9
    assert ((scan.voxels == 0) == outside).all()
    assert not labels[outside].any()


@pytest.mark.parametrize(("kind", "slices"), [("organs", 1), ("organs", 12), ("oct", 3), ("em", 2)])
def test_only_the_slices_asked_for_are_annotated_and_they_show_every_class(tmp_path, kind, slices):
    write_phantoms(tmp_path, kind, cases=4, test_cases=1, slices=slices)
    description = json.loads((tmp_path / "dataset.json").read_text())
    ignore = description["labels"]["ignore"]
    known = [labels[..., (labels != ignore).any((0, 1))] for labels in read(tmp_path / "labelsTr").values()]
    assert all(part.size for part in known)
    assert np.concatenate(known, -1).shape[-1] == slices
    assert set(np.unique(np.concatenate(known, -1))) == set(range(ignore))
    assert len(read(tmp_path / "imagesTr")) == 4
    assert [labels.max() for labels in read(tmp_path / "labelsTs").values()] == [ignore - 1]
    assert "phantoms" in description["description"]


def test_test_cases_differ_from_training_cases(tmp_path):
    write_phantoms(tmp_path, "em", cases=1, test_cases=1)
    assert not np.array_equal(*read(tmp_path / "imagesTr").values(), *read(tmp_path / "imagesTs").values())


def test_bad_requests_write_nothing(tmp_path):
    with pytest.raises(InputError, match="choose from"):
        write_phantoms(tmp_path, "heart", cases=1)
    with pytest.raises(InputError, match="from 1 to 2"):
        write_phantoms(tmp_path, "em", cases=2, slices=3)
    (tmp_path / "dataset.json").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        write_phantoms(tmp_path, "em", cases=1)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
