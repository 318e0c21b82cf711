import nibabel as nib
import numpy as np
import pytest

from monai_semiweak.data.manifest.painted import painted_slices


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("slices", [[7], [7, 8], [6, 9, 11]])
def test_painted_slices_are_refused_until_declared(folder, axis, slices):
    folder.nnunet({"a": folder.painted(*slices, axis=axis)})
    message = folder.refusal()
    assert f'"{"ijk"[axis]}": {slices}' in message and '"slices": "painted"' in message and '"slices": "all"' in message
    for setting in ("painted", {"ijk"[axis]: "painted"}, {"ijk"[axis]: slices}):
        folder.nnunet({}, slices=setting)
        assert np.array_equal(folder.annotations()["a"].index, folder.painted(*slices, axis=axis, elsewhere=3))
    folder.nnunet({}, slices="all")
    assert np.array_equal(folder.annotations()["a"].index, folder.painted(*slices, axis=axis))


def test_an_ignore_label_that_a_file_does_not_use_excuses_nothing(folder):
    assert "only on slices" in folder.nnunet({"a": folder.painted(7)}, unannotated=255).refusal()


def test_crossing_slices(folder):
    folder.nnunet({"a": np.maximum(folder.painted(7), folder.painted(9, 14, axis=0))})
    assert '{"i": [9, 14], "k": [7]}' in folder.refusal()
    expected = np.minimum(folder.painted(7, elsewhere=3), folder.painted(9, 14, axis=0, elsewhere=3))
    assert np.array_equal(folder.nnunet({}, slices="painted").annotations()["a"].index, expected)


def test_a_declared_empty_slice_is_background(folder):
    index = folder.nnunet({"a": folder.painted(7)}, cases={"a": {"slices": [1, 7]}}).annotations()["a"].index
    assert (index[..., 1] == 0).all() and (index[..., 2] == 3).all()


@pytest.mark.parametrize("declared", [[6, 10], {"i": [5, 9]}, {"j": "painted"}])
def test_slices_counted_from_one_or_along_another_axis_are_refused(folder, declared):
    assert "count from 0" in folder.nnunet({"a": folder.painted(5, 9)}, slices=declared).refusal()


def test_a_thick_block_needs_its_axis(folder):
    assert "Name the axis" in folder.nnunet({"a": folder.truth}, slices="painted").refusal()


@pytest.mark.parametrize("spacing", [(1, 1, 1), (0.7, 0.7, 5), (3, 0.5, 0.5)])
def test_dense_lesions_of_any_size_pass(spacing):
    rng = np.random.default_rng(0)
    millimetres = np.moveaxis(np.indices((40, 40, 40)), 0, -1) * spacing
    for _ in range(20):
        centres = rng.uniform(8, 32, (rng.integers(1, 4), 3)) * spacing
        lesions = np.any([np.linalg.norm(millimetres - c, axis=-1) < rng.uniform(1, 7) for c in centres], 0)
        assert painted_slices(lesions, np.array(spacing)) == {}


@pytest.mark.parametrize("name", ["hippocampus", "acdc", "brats2015"])
def test_real_labels_pass_and_their_slices_do_not(shared_data, name):
    for path in sorted((shared_data / name / "labelsTr").iterdir())[:12]:
        file = nib.load(path)
        dense, spacing = np.asanyarray(file.dataobj) > 0, np.array(file.header.get_zooms())
        assert painted_slices(dense, spacing) == {}
        largest = int(dense.sum((0, 1)).argmax())
        assert painted_slices(dense & (np.arange(dense.shape[2]) == largest), spacing) == {2: [largest]}


def test_a_slip_of_the_brush_is_pointed_out(folder):
    labels = folder.painted(7)
    labels[2, 2, 10] = 1
    folder.manifest({"a": {"mask": folder.volume("a.nii", labels)}}, slices="painted")
    assert "only a speck of paint: a (k 10)." in folder.check().warnings[0]
