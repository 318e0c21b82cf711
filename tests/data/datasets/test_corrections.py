"""From a prediction that someone has mended to annotation. Only what they changed may count."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from PIL import Image

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import read_scan, write_labels
from monai_semiweak.data.formats.slicer import write as write_segments
from monai_semiweak.data.manifest import Manifest
from monai_semiweak.data.originals import keep_original
from monai_semiweak.data.scan import Scan

CLASSES = Classes(("background", "liver", "tumour"), (0, 1, 2))


def predict(folder, image, labels, out="../predicted"):
    scan = read_scan([folder.path / image])
    stem = (folder.path / out).resolve() / scan.source.name.split(".")[0]
    return keep_original(write_labels(labels, scan, stem, CLASSES), scan.source)


def save(labels, path, header_of=None):
    """Some editors keep the header's text, and some do not."""
    source = nib.load(header_of) if header_of else None
    path.parent.mkdir(exist_ok=True)
    nib.save(nib.Nifti1Image(labels, source.affine if source else AFFINE, source and source.header), path)


AFFINE = np.array([[-1.0, 0, 0, 30], [0, 1, 0, -10], [0, 0, 1.5, 5], [0, 0, 0, 1]])


@pytest.fixture
def study(folder):
    """a has a painted slice. The model's `guess` is a voxel off, and `mended` is right on slices 6 and 9."""
    folder.volume("a.nii"), folder.volume("b.nii"), folder.volume("a_mask.nii", folder.painted(7))
    folder.draft("--classes", "liver,tumour", "--slices", "painted")
    folder.guess = np.roll(folder.truth, 1, 0)
    folder.mended = np.where(np.isin(range(16), (6, 9)), folder.truth, folder.guess)
    folder.predicted = {name: predict(folder, f"{name}.nii", folder.guess) for name in "ab"}
    return folder


@pytest.mark.parametrize(
    ("place", "keeps_header"),
    [
        ("../predicted/b.nii", True),
        ("../predicted/b.nii", False),
        ("../predicted/b_v2.nii.gz", False),
        ("b_mask.nii", True),
        ("b_mask.nii", False),
        ("mine/b_2.nii", False),
        ("Segmentation.nii", True),
        ("Segmentation.nii", False),
    ],
)
def test_only_the_mended_slices_count_wherever_they_were_saved(study, place, keeps_header):
    save(study.mended, study.path / place, study.predicted["b"] if keeps_header else None)
    if place == "Segmentation.nii":  # its content must tell the case
        for stale in study.predicted["a"].parent.glob(".originals/a/*"):
            stale.unlink()
    assert place.rpartition("/")[2] in study.check().warnings[0]
    assert "corrected predictions of b" in study.draft("--update")
    found = study.annotations()
    assert np.array_equal(found["b"].index, study.painted(6, 9, elsewhere=3))
    assert np.array_equal(found["a"].index, study.painted(7, elsewhere=3))
    assert study.check().warnings == ["Of these corrected predictions, only what was changed counts: b (k 6, 9)."]


def test_a_correction_from_slicer_in_another_folder_joins_the_painted_slices(study, tmp_path):
    """Slicer crops a segmentation, and names its segments as it likes."""
    path, cropped = tmp_path / "far" / "away" / "a.nii.seg.nrrd", AFFINE.copy()
    path.parent.mkdir(parents=True)
    cropped[:, 3] = AFFINE @ (5, 5, 3, 1)
    names = Classes(("background", "tissue", "bone"), (0, 1, 2))
    write_segments(Scan(study.mended[None, 5:20, 5:20, 3:13], cropped), path, names)
    path.write_bytes(path.read_bytes().replace(b"model-labelled by", b"...").replace(b", digest", b""))
    study.draft("--update", "--corrections", path.parent)
    assert np.array_equal(study.annotations()["a"].index, study.painted(6, 7, 9, elsewhere=3))
    assert study.open().classes == CLASSES


@pytest.mark.parametrize(("version", "slices"), [(1, {"k": "painted"}), (2, "painted")])
@pytest.mark.parametrize("keeps_header", [True, False])
def test_the_manifest_s_painted_slices_never_vouch_for_a_model(study, version, slices, keeps_header):
    cases = {"b": {"image": "b.nii", "mask": "b_mask.nii"}}
    study.manifest(cases, version=version, slices=slices)
    for labels, expected in (study.guess, 3), (study.mended, study.painted(6, 9, elsewhere=3)):
        save(labels, study.path / "b_mask.nii", study.predicted["b"] if keeps_header else None)
        assert (study.annotations()["b"].index == expected).all()


def test_in_version_2_only_the_case_s_own_slices_vouch(study):
    case = {"image": "b.nii", "mask": str(study.predicted["b"])}
    assert not study.manifest({"b": case}, version=2, slices="all").annotations()["b"].drawn.any()
    assert study.manifest({"b": case | {"slices": "all"}}, version=2).annotations()["b"].drawn.all()
    save(study.mended, study.predicted["b"])
    checked = {"image": "b.nii", "corrections": {"file": case["mask"], "checked": [0]}}
    assert np.array_equal(study.manifest({"b": checked}).annotations()["b"].index, study.painted(0, 6, 9, elsewhere=3))


def test_the_documented_manifest(study):
    page = (Path(__file__).parents[3] / "docs" / "correcting.md").read_text(encoding="utf-8")
    example = page.partition("```yaml")[2].partition("```")[0]
    study.text("manifest.yaml", example.replace(".nii.gz", ".nii"))
    save(study.mended, study.predicted["a"])
    found = study.annotations()
    assert np.array_equal(found["a"].index, study.painted(6, 7, 9, elsewhere=3))
    assert np.flatnonzero(found["b"].drawn.any((0, 1))).tolist() == [3, 4]


def test_a_correction_without_its_original_is_refused(study):
    save(study.mended, study.path / "b_mask.nii", study.predicted["b"])
    (study.predicted["b"].parent / ".originals").rename(study.predicted["b"].parent / ".gone")
    study.manifest({"b": {"image": "b.nii", "mask": "b_mask.nii"}}, slices={"k": "painted"})
    assert "is not at hand" in study.refusal()


def test_a_painted_mask_that_the_model_has_learned_exactly_is_no_correction(study):
    predict(study, "a.nii", study.truth)
    study.volume("a_mask.nii", study.painted(5, 7, 10))
    assert np.array_equal(study.annotations()["a"].index, study.painted(5, 7, 10, elsewhere=3))


def test_a_removed_island_counts_without_its_slices(study):
    stray = study.guess.copy()
    stray[:3, :3, 2:14] = 1
    save(study.mended, predict(study, "b.nii", stray), predict(study, "b.nii", stray))
    study.draft("--update")
    expected = study.painted(6, 9, elsewhere=3)
    expected[:3, :3, 2:14] = 0
    assert np.array_equal(study.annotations()["b"].index, expected)


@pytest.mark.parametrize("seed", range(3))
def test_the_slices_that_were_drawn_on_are_found_along_any_axis(study, seed):
    rng, axis = np.random.default_rng(seed), seed % 3
    chosen, mended = sorted(rng.choice(range(6, 12), 2, replace=False)), study.guess.copy()
    for index in chosen:
        np.moveaxis(mended, axis, 0)[index, 2:12, 1:11] = 2
    save(mended, study.predicted["b"])
    study.manifest({"b": {"image": "b.nii", "corrections": str(study.predicted["b"])}})
    drawn = np.moveaxis(study.annotations()["b"].drawn, axis, 0)
    assert drawn[chosen].all() and not np.delete(drawn, chosen, 0).any()


def test_a_new_scan_joins_only_when_its_corrections_are_named(study):
    study.volume("../later/c.nii")
    save(study.mended, predict(study, "../later/c.nii", study.guess, "../more"))
    study.draft("--update")
    assert list(study.annotations()) == ["a", "b"] and not study.open().unused
    study.draft("--update", "--corrections", study.path.parent / "more")
    assert np.array_equal(study.annotations()["c"].index, study.painted(6, 9, elsewhere=3))


def test_a_correction_that_was_saved_over_the_mask(study):
    save(study.mended, study.path / "a_mask.nii")
    assert "--axis" not in study.draft("--update")
    assert np.array_equal(study.annotations()["a"].index, study.painted(6, 9, elsewhere=3))


def test_a_second_round_adds_to_the_first(study):
    save(study.mended, study.predicted["b"])
    study.draft("--update")
    signatures = [case.signature for case in study.open().cases]
    second = predict(study, "b.nii", np.roll(study.truth, 1, 1), "predictions")
    assert [case.signature for case in study.open().cases] == signatures
    save(np.where(np.arange(16) == 4, study.truth, np.roll(study.truth, 1, 1)), second)
    study.draft("--update")
    assert np.array_equal(study.annotations()["b"].index, study.painted(4, 6, 9, elsewhere=3))


def test_a_corrected_picture_counts_whole_and_an_untouched_one_not(folder):
    truth = folder.truth[..., 7].astype(np.uint8)
    for name in "ab":
        Image.fromarray(100 * truth).save(folder.file(f"{name}.png"))
        path = predict(folder, f"{name}.png", np.roll(truth, 1, 0).T[..., None])
    Image.fromarray(truth).save(path)
    folder.draft("--classes", "liver,tumour")
    found = folder.annotations()
    assert np.array_equal(found["b"].index[..., 0], truth.T) and not found["a"].drawn.any()


def test_a_corrected_frame_of_a_cine_becomes_a_case(study):
    study.volume("c.nii", np.stack([study.image] * 5, -1))
    study.draft("--update")
    path = predict(study, "c.nii", np.stack([study.guess] * 5))
    save(np.stack([study.guess] * 3 + [study.mended, study.guess], -1), path, path)
    study.draft("--update")
    assert Manifest.load(study.path / "manifest.yaml").cases["c_frame03"].patient == "c"
    drawn = {name: found.index for name, found in study.annotations().items() if name[0] == "c" and found.drawn.any()}
    assert list(drawn) == ["c_frame03"] and np.array_equal(drawn["c_frame03"], study.painted(6, 9, elsewhere=3))
