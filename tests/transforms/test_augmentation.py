import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from monai.transforms import Compose, Flip

from monai_semiweak.errors import InputError
from monai_semiweak.transforms import (
    Jitter,
    KeepSlices,
    KeepSlicesd,
    RandCutOut,
    RandCutOutd,
    RandJitter,
    RandJitterd,
    RandKeepSlices,
    RandKeepSlicesd,
    RandSparseAffined,
    RandViews,
    RandViewsd,
    Strong,
    jitter,
    strong_view,
)


def sample(shape=(8, 9, 10)):
    image = torch.as_tensor(np.random.default_rng(0).uniform(1, 2, (2, *shape)), dtype=torch.float32)
    image = MetaTensor(image, affine=np.diag([1.0, 2, 3, 1]), meta={"name": "a"})
    return {"image": image, "label": (image[:1] > 1.5).to(torch.uint8)}


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_given_slices_are_kept_along_any_axis(axis):
    label = sample()["label"]
    kept = KeepSlicesd("label", [1, 4], ignore_value=-1, axis=axis)({"label": label})["label"]
    for index, (after, before) in enumerate(zip(*(np.moveaxis(x[0].numpy(), axis, 0) for x in (kept, label)))):
        assert np.array_equal(after, before) if index in (1, 4) else (after == -1).all()


def test_random_slices_prefer_structures_and_are_never_unannotated():
    label = torch.tensor([[[0, 1, 9, 0, 2, 9]]])
    transform = RandKeepSlices(2, ignore_value=9).set_random_state(0)
    assert all(transform(label).tolist() == [[[9, 1, 9, 9, 2, 9]]] for _ in range(5))
    anywhere = RandKeepSlices(1, ignore_value=9, foreground=False).set_random_state(0)
    assert {anywhere.choose(label)[0] for _ in range(40)} == {0, 1, 3, 4}
    assert torch.equal(RandKeepSlices(5, ignore_value=9)(label), label)


def test_slices_and_cuts_that_cannot_be_are_refused():
    with pytest.raises(InputError, match="slices 0 to 9"):
        KeepSlices([10], ignore_value=9)(sample()["label"])
    with pytest.raises(InputError, match="no axis 3"):
        KeepSlices([0], ignore_value=9, axis=3)(sample()["label"])
    with pytest.raises(InputError, match="size"):
        RandCutOut((2, 2))(sample()["image"])


@pytest.mark.parametrize("shape", [(8, 9), (8, 9, 2)])
def test_cutout_reports_exactly_where_it_cut(shape):
    before = sample(shape)
    after = RandCutOutd(["image", "label"], 3)(before)
    assert after["image_cut"].sum() == np.minimum(shape, 3).prod()
    assert torch.equal(after["image"], before["image"] * ~after["image_cut"])
    assert torch.equal(after["label_cut"], after["image_cut"])
    assert not RandCutOut(3, prob=0).cut(before["image"].numpy())[1].any()


@pytest.mark.parametrize("change", list(vars(Jitter())))
def test_each_jitter_changes_the_image_only_when_asked(change):
    image = sample()["image"]
    assert not torch.allclose(RandJitter(**{change: 0.5}).set_random_state(0)(image), image)
    assert torch.equal(RandJitter(prob=0, **{change: 0.5})(image), image)
    assert torch.equal(jitter(image[None], Jitter(), np.random.default_rng(0))[0], image)


@pytest.mark.parametrize("shape", [(8, 9), (8, 9, 10)])
def test_views_and_labels_match_voxel_for_voxel(shape):
    before = sample(shape)
    transform = RandViewsd("image", "label", flip_axes=[0, 1], strong={}, cutout_size=3).set_random_state(0)
    seen = set()
    for _ in range(16):
        views = transform(before)
        assert torch.equal(views["label"], (views["image"][:1] > 1.5).to(torch.uint8))
        assert torch.equal(views["image_strong"], views["image"] * ~views["image_cut"])
        axes = tuple(np.flatnonzero(np.diag(views["image"].affine) < 0).tolist())
        expected = Flip(axes)(before["image"])
        assert torch.equal(views["image"], expected)
        assert all(torch.equal(view.affine, expected.affine) for view in views.values())
        seen.add(axes)
    assert len(seen) == 4


def test_the_strong_view_differs_outside_its_cuts_too():
    weak, strong, cut = RandViews(cutout_size=2).set_random_state(0)(sample()["image"])
    assert ((weak - strong) * ~cut).abs().mean() > 0.02


def test_a_flipped_strong_view_aligns_with_the_weak_one():
    weak, rng = sample()["image"].as_tensor()[None], np.random.default_rng(0)
    views = [strong_view(weak, Strong(Jitter(), flip_axes=(0, 2), cutout_size=3), rng) for _ in range(6)]
    assert any(view.flipped for view in views)
    assert all(torch.equal(view.align(view.image), weak * ~view.cut) for view in views)


@pytest.mark.parametrize(
    "transform",
    [
        RandKeepSlicesd("label", 2, ignore_value=9),
        RandCutOutd("image", 3),
        RandJitterd("image", noise=0.3),
        RandViewsd("image", "label", flip_axes=[0], cutout_size=3),
        RandSparseAffined("image", 4, label_keys="label", ignore_value=9, rotation=20),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_twins_follow_composes_seed_keep_metadata_and_leave_their_input(transform):
    before = sample()
    first, again, other = (Compose([transform]).set_random_state(seed)(before) for seed in (1, 1, 2))
    assert all(torch.equal(first[key], again[key]) and first[key].meta["name"] == "a" for key in first)
    assert any(not torch.equal(first[key], other[key]) for key in first)
    assert all(torch.equal(before[key], untouched) for key, untouched in sample().items())
