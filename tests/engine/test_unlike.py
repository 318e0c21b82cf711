from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from monai_semiweak import bundle
from monai_semiweak.data.formats import list_images, read_scan
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine.inference.loading import load_plan
from monai_semiweak.engine.inference.review.training_scans import TrainingScans
from monai_semiweak.engine.inference.review.traits import Traits
from monai_semiweak.engine.inference.review.unlike import differences
from monai_semiweak.errors import InputError
from monai_semiweak.shipped import pretrained_bundles

CARDIAC = pretrained_bundles()["cardiac_mri"]
PLAN = load_plan(CARDIAC).changed({"channels": ("t1", "t2")})
AFFINE = np.diag([1.5, 1.5, 8, 1])


def head(seed):
    """A ball with a core, which is dark in one channel and bright in the other."""
    rng = np.random.default_rng(seed)
    radius = np.linalg.norm(np.indices((48, 48, 8)).T * (1, 1, 5) - rng.normal((24, 24, 18), 1), axis=-1).T
    ball, core = radius < rng.uniform(18, 22), radius < rng.uniform(8, 12)
    return Scan(abs(np.stack([100 * ball - 60 * core, 40 * ball + 80 * core]) + rng.normal(0, 5, radius.shape)), AFFINE)


@pytest.fixture(scope="module")
def unlike():
    stored = TrainingScans.of([Traits.of(head(seed)) for seed in range(30)]).model_dump_json()
    return lambda scan: "; ".join(differences(Traits.of(scan), PLAN, TrainingScans.parse(stored.encode())))


def test_scans_of_the_same_kind_pass_whatever_their_brightness_and_storage(unlike):
    for scan in map(head, range(100, 120)):
        turned = nib.Nifti1Image(np.moveaxis(37 * scan.voxels, 0, -1), AFFINE).as_reoriented([[2, -1], [0, 1], [1, -1]])
        assert not unlike(scan) and not unlike(Scan(np.moveaxis(turned.get_fdata(), -1, 0), turned.affine))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda scan: {"affine": np.diag([0.15, 0.15, 0.8, 1])}, "spacing is 0.15 x 0.15 x 0.8 mm, not 1.5 x 1.5 x 8"),
        (lambda scan: {"voxels": 10 * scan.voxels - 1000}, "look like CT"),
        (lambda scan: {"voxels": scan.voxels[::-1]}, "t1 and t2 seem swapped"),
        (lambda scan: {"voxels": scan.voxels[[0, 0]]}, "channels are all the same"),
        (lambda scan: {"voxels": np.roll(scan.voxels, 24, 1)}, "other anatomy"),
        (lambda scan: {"voxels": scan.voxels[:, 20:30, 20:30]}, "field of view is 15 x 15 x 64 mm"),
        (lambda scan: {"voxels": scan.voxels[..., 4:5]}, "single slice"),
    ],
)
def test_each_difference_is_named(unlike, change, words):
    assert words in unlike(replace(head(100), **change(head(100))))


def test_a_stray_training_scan_does_not_make_its_kind_usual():
    stray = Traits.of(Scan(np.roll(head(0).voxels, 24, 1), AFFINE))
    assert differences(stray, PLAN, TrainingScans.of([stray, *(Traits.of(head(seed)) for seed in range(30))]))


@pytest.mark.parametrize("shape", [(1, 1, 1), (5, 1, 1), (2, 2, 2)])
def test_the_smallest_scans_have_traits(shape):
    traits = Traits.of(Scan(np.zeros((1, *shape)), np.eye(4)))
    assert np.isfinite(traits.looks).all() and TrainingScans.of([traits] * 9).limit


@pytest.mark.parametrize("described", [True, False])
@pytest.mark.parametrize("name", pretrained_bundles())
def test_pretrained_models_and_older_runs_flag_ct_and_centimetres(name, described):
    folder, voxels = pretrained_bundles()[name], head(0).voxels[:1]
    plan, training = load_plan(folder), TrainingScans.load(folder) if described else None
    assert "CT" in str(differences(Traits.of(Scan(10 * voxels - 1000, AFFINE)), plan, training))
    assert "spacing" in str(differences(Traits.of(Scan(voxels, np.diag([0.1, 0.1, 0.1, 1]))), plan, training))


def test_the_cardiac_model_tells_hearts_from_other_real_scans(shared_data):
    plan, training = load_plan(CARDIAC), TrainingScans.load(CARDIAC)
    for dataset, flagged in {"acdc": False, "nodules": True, "atrium": True, "hippocampus": True}.items():
        for path in list_images(shared_data / dataset / "imagesTr")[:3]:
            assert bool(differences(Traits.of(read_scan([path])), plan, training)) == flagged


def test_a_pretrained_model_predicts_by_name_and_its_export_flags_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nib.save(nib.Nifti1Image(head(0).voxels[0], np.diag([0.15, 0.15, 1, 1])), "cm.nii")
    assert "unlike the training scans" in bundle.predict("cardiac_mri", "cm.nii", "out").table[0]["flags"]
    bundle.export_bundle(CARDIAC, tmp_path / "copy")
    assert bundle.load_model("copy").training_scans == TrainingScans.load(CARDIAC)
    (tmp_path / "copy" / TrainingScans.PATH).write_text('{"version": 2}')
    with pytest.raises(InputError, match="training_scans.json"):
        bundle.load_model("copy")
