from dataclasses import replace
from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
import torch
from click.testing import CliRunner

from monai_semiweak.active import features, propagate
from monai_semiweak.active.learning import learn, with_prediction
from monai_semiweak.active.stack import Stack
from monai_semiweak.annotations import Annotation
from monai_semiweak.cli import main
from monai_semiweak.data.formats import write_scan
from monai_semiweak.data.layouts import open_dataset
from monai_semiweak.data.manifest import Entry, Manifest
from monai_semiweak.data.patches.preprocessing import Normalisation, Preprocessing
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

# A rod that drifts by a voxel a slice, and ends. A second one looks the same, but is not the structure.
i, j, k = np.indices((36, 30, 20))
TRUTH = ((np.hypot(i - 6 - k, j - 8) < 4.5) & (k >= 2) & (k < 17)).astype(np.uint8)
VOXELS = np.random.default_rng(0).normal(TRUTH + (np.hypot(i - 18, j - 23) < 4.5), 0.05)[None]
SCAN = Scan(VOXELS, np.eye(4))


def dice(labels, truth=TRUTH):
    return 2 * (labels & truth).sum() / (labels.sum() + truth.sum())


def slices(*indices, labels=TRUTH, classes=2):
    return Annotation.from_labels(np.where(np.isin(k, indices), labels, classes), classes)


def test_it_follows_a_drifting_structure_and_leaves_its_lookalike():
    labels = propagate(SCAN, slices(9))
    assert dice(labels) > 0.9 > 0.5 > dice(np.repeat(TRUTH[..., 9:10], 20, 2))
    assert not labels[:, 16:].any() and not labels[..., [0, 19]].any()


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1), (1, 2, 0)])
def test_the_result_does_not_depend_on_how_the_file_is_laid_out(axes):
    scan = Scan(np.flip(VOXELS[0], 2).transpose(axes)[None], np.diag([1.0, 1, -1, 1])[:, [*axes, 3]])
    labels = propagate(scan, slices(9).flip([2]).transpose(axes))
    np.testing.assert_array_equal(np.flip(labels.transpose(np.argsort(axes)), 2), propagate(SCAN, slices(9)))


def test_what_was_drawn_stays_and_the_nearer_slice_has_the_say():
    two_names = TRUTH * np.where(k < 9, 1, 2)
    two_names[:3, :3, 4] = 2  # nothing in the image supports this
    labels = propagate(SCAN, slices(4, 13, labels=two_names, classes=3))
    np.testing.assert_array_equal(labels[..., [4, 13]], two_names[..., [4, 13]])
    for label in 1, 2:
        assert dice(labels == label, two_names == label) > 0.85


def test_a_prediction_counts_away_from_the_slice_if_it_fits_and_joins_what_was_drawn():
    carried, predicted = TRUTH * (abs(k - 9) < 3), TRUTH * (k != 10) | (np.hypot(i - 18, j - 23) < 4.5)
    np.testing.assert_array_equal(
        with_prediction(carried, predicted * (abs(k - 9) > 1) | TRUTH * (k == 9), slices(9)), TRUTH
    )
    np.testing.assert_array_equal(with_prediction(carried, TRUTH * (k != 9), slices(9)), carried)


def test_enough_cases_are_learned_from_and_no_run_is_left(ball_data, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    dataset, tiny = open_dataset(ball_data), {"network": {"channels": (4, 4), "strides": ((2, 2, 2),)}}
    assert learn(replace(dataset, cases=dataset.cases[:5]), steps=1) is None
    assert learn(dataset, steps=1, changes=tiny).plan.classes == dataset.classes
    assert not list(tmp_path.glob("semiweak-*"))


def test_a_scribble_is_no_slice():
    with pytest.raises(InputError, match="no annotated slice"):
        propagate(SCAN, Annotation.from_labels(np.where((k == 9) & (j == 8), TRUTH, 2), 2))


@pytest.mark.parametrize("dims", [2, 3])
def test_a_models_features_are_the_same_a_slab_at_a_time(dims, monkeypatch):
    torch.manual_seed(0)
    convolution = {2: torch.nn.Conv2d, 3: torch.nn.Conv3d}[dims](1, 4, 3, padding=1)
    plan = SimpleNamespace(
        preprocessing=Preprocessing((Normalisation(),)),
        spatial_dims=dims,
        size_unit=(2,) * dims,
        inference=SimpleNamespace(window=(64,) * dims),
    )
    network = SimpleNamespace(feature_channels=[4], features=lambda image: [convolution(image)])
    model = SimpleNamespace(plan=plan, preprocess=plan.preprocessing, segmenter=network, device=torch.device("cpu"))
    stack = Stack.of(SCAN, model, 2)
    at_once = features.SliceFeatures(stack, model)
    whole = [at_once[index] for index in range(20)]
    monkeypatch.setattr(features, "SLAB_VALUES", 1)
    by_slab = features.SliceFeatures(stack, model)
    for index in reversed(range(20)):
        torch.testing.assert_close(by_slab[index], whole[index], atol=0.1, rtol=0)
        assert len(by_slab._slab) <= features.MARGIN


def test_the_command_writes_model_labelled_drafts_and_replaces_nothing(tmp_path):
    write_scan(SCAN, image := tmp_path / "image.nii.gz")
    write_scan(Scan(7 * TRUTH[None], np.eye(4)), mask := tmp_path / "mask.nii.gz")
    cases = {
        "partial": Entry(image=image, mask=mask, slices=[9]),
        "dense": Entry(image=image, mask=mask, slices="all"),
        "bare": Entry(image=image),
    }
    Manifest(classes={"rod": 7}, cases=cases).save(tmp_path / "manifest.yaml")
    command = ["propagate", str(tmp_path), "--out", str(tmp_path / "drafts")]
    assert "Wrote 1 model-labelled file" in CliRunner().invoke(main, command).output
    (draft,) = map(nib.load, (tmp_path / "drafts").glob("*.nii*"))
    assert draft.get_filename().endswith("partial.nii.gz") and b"model-labelled" in draft.header["descrip"].item()
    assert dice(draft.get_fdata() == 7) > 0.9
    assert "is not an empty folder" in CliRunner().invoke(main, command).output
