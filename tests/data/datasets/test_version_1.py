"""The files in version_1 were written by release 0.1.0: one by `semiweak draft`, and one by `Manifest.save`."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from monai_semiweak.annotations import Kind


@pytest.fixture
def released(folder):
    def copy(name):
        for case in "abc":
            folder.volume(f"images/{case}.nii")
        folder.volume("labels/a.nii", folder.truth)
        folder.volume("labels/b.nii", folder.painted(6, 9, elsewhere=255))
        stored = Path(__file__).parent / "version_1" / name
        shutil.copy(stored, folder.file(f"manifest{stored.suffix}"))
        return folder

    return copy


def test_a_released_draft_opens_and_its_guess_is_printed(released):
    folder = released("drafted.yaml")
    found = folder.annotations()
    assert np.array_equal(found["a"].index, folder.truth)
    assert np.array_equal(found["b"].index, folder.painted(6, 9, elsewhere=3))
    (warning,) = folder.check().warnings
    assert "were outlined: a." in warning and "a guess" in warning


def test_a_released_draft_becomes_version_2_once_its_slices_are_stated(released):
    folder = released("drafted.yaml")
    before = folder.file("manifest.yaml").read_text()
    folder.draft("--update")
    assert folder.file("manifest.yaml").read_text() == before
    folder.draft("--update", "--slices", "all")
    after = folder.file("manifest.yaml").read_text()
    assert after == before.replace("version: 1", "version: 2").replace("\ncases:", "\nslices: all\ncases:")
    assert not folder.check().warnings


def test_a_saved_manifest_opens_whole(released):
    folder = released("saved.json")
    folder.text("points.csv", "case,class,i,j,k\nb,tumour,11,11,7\n")
    folder.text("liver.mrk.json", {"markups": [{"type": "Fiducial", "controlPoints": [{"position": [-23, 3, 12.5]}]}]})
    found = folder.annotations()
    assert np.array_equal(found["a"].index, folder.painted(6, 9, elsewhere=3))
    assert [(p.label, p.kind, p.region.start) for p in found["b"].presences] == [
        (2, Kind.POINT, (11, 11, 7)),
        (1, Kind.POINT, (7, 7, 5)),
    ]
    assert np.array_equal(found["c"].candidates[1], folder.truth > 0)


@pytest.mark.parametrize("width", [1, 3])
def test_the_guess_catches_a_small_lesion_on_one_slice(folder, width):
    lesion = np.zeros_like(folder.truth)
    lesion[10 : 10 + width, 10 : 10 + width, 7] = 2
    case = {"a": {"mask": folder.volume("a.nii", lesion)}}
    assert 'only on slices {"k": [7]}' in folder.manifest(case, version=1).refusal()
    index = folder.manifest(case, version=1, slices="painted").annotations()["a"].index
    assert np.array_equal(index, np.where(lesion.any((0, 1)), lesion, 3))


def test_version_2_never_guesses(folder):
    case = {"mask": folder.volume("a.nii", folder.truth)}
    assert "nothing says which slices" in folder.manifest({"a": case}, version=2).refusal()
    assert not folder.manifest({"a": case | {"slices": "all"}}, version=2).check().warnings
    folder.volume("a.nii", folder.painted(7, elsewhere=9))
    assert not folder.manifest({"a": case}, version=2, unannotated=9).check().warnings
