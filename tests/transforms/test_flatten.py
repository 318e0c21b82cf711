import itertools

import numpy as np
import pytest
import torch
from monai.data import MetaTensor, decollate_batch, list_data_collate
from monai.transforms import Compose, Invertd
from PIL import Image

from monai_semiweak.data.phantoms import Retina, draw_retina, make_phantom
from monai_semiweak.errors import InputError
from monai_semiweak.transforms import FlattenRetina, FlattenRetinad, find_shifts, shift_columns, unshift_columns
from monai_semiweak.transforms.retina import diffuse


def unevenness(edge):
    return np.abs(edge - np.median(edge))


@pytest.mark.parametrize(
    "options",
    [
        {"curve": 0.25},
        {"curve": -0.15},
        {"tilt": 0.4},
        {"speckle": 0.5},
        {"speckle": 0},
        {"detachment": 0.2},
        {"shadows": 10},
        {"wedges": True},
        {"motion": 0.04},
    ],
    ids=str,
)
def test_a_known_membrane_becomes_level(options):
    image, _, edge = draw_retina(Retina(shape=(160, 200, 3), **options), np.random.default_rng(0))
    left = unevenness(edge + find_shifts(image[0], 1))
    assert unevenness(edge).max() > 15
    assert left.mean() < 1
    assert left.max() < 5


def level_scan(seed=0):
    retina = Retina(shape=(160, 200, 1), curve=0.02, tilt=0.02, detachment=0, fluid=False)
    image, _, edge = draw_retina(retina, np.random.default_rng(seed))
    return image[0, ..., 0], edge[:, 0]


@pytest.mark.parametrize("centre", [-0.8, 0, 0.7])
def test_a_level_scan_stays_level_under_a_large_pocket_of_fluid(centre):
    image, edge = level_scan()
    dome = np.sqrt((1 - ((np.linspace(-1, 1, 160) - centre) / 0.55) ** 2).clip(0))
    for column, floor, height in zip(image, edge.astype(int) - 7, (45 * dome).astype(int)):
        column[: floor - height], column[floor - height : floor] = column[height:floor], 20
        column[floor:] *= 0.3 if height else 1
    assert np.ptp(edge + find_shifts(image, 1)) < 8


def test_padding_and_a_wedge_beside_it_are_not_the_retina():
    image, edge = level_scan()
    image[np.add.outer(np.arange(160) / 8, np.arange(200)) > 208] = 255
    assert np.ptp(edge + find_shifts(np.pad(image, ((0, 0), (3, 3))), 1)) < 5
    assert np.ptp(edge + find_shifts(np.pad(level_scan()[0][:, 50:160] + 60, ((0, 0), (90, 90))), 1)) < 5


def test_a_detachment_keeps_its_dome():
    image, labels, _ = draw_retina(Retina(shape=(160, 200, 1), detachment=0.2), np.random.default_rng(1))
    detached = shift_columns(labels, find_shifts(image[0], 1), 1, 255)[..., 0] == 3
    columns = detached[detached.any(1)]
    assert np.ptp(columns.argmax(1)) > 30
    assert np.ptp(columns[:, ::-1].argmax(1)) <= 5


@pytest.mark.parametrize("name", ["im00001", "im0100", "im1111"])
def test_real_scans_become_level_by_their_layer_masks(shared_data, name):
    image, layers = (np.array(Image.open(shared_data / "oct_bscans" / f"{name}{end}.png")) for end in ("", "_layers"))
    edge = len(layers) - (layers != 240)[::-1].argmax(0)
    assert np.ptp(edge) > 150
    assert unevenness(edge + find_shifts(image, 0)).mean() < 4


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_any_axis_order_gives_the_same_and_is_undone_exactly(axes):
    image = draw_retina(Retina(shape=(40, 64, 3)), np.random.default_rng(0))[0][0]
    expected = shift_columns(image, find_shifts(image, 1), 1, -1).transpose(axes)
    turned, depth_axis = image.transpose(axes), axes.index(1)
    shifts = find_shifts(turned, depth_axis)
    flat = shift_columns(turned[None], shifts, depth_axis, -1)
    assert np.array_equal(flat[0], expected)
    assert np.array_equal(unshift_columns(flat, shifts, depth_axis)[0], turned)


def test_columns_move_down_by_their_shifts():
    assert shift_columns(np.array([[1, 2], [3, 4]]), np.array([1, 0]), 1, 9).tolist() == [[9, 1, 2], [3, 4, 9]]


def test_blank_scans_stay_where_they_are():
    image = make_phantom("oct", 0)[0].voxels[0]
    image[..., 0], image[..., 1] = 0, 255
    shifts = find_shifts(image, 1)
    assert not shifts[:, :2].any()
    assert shifts[:, 2:].any()
    assert not find_shifts(np.zeros((32, 32)), 0).any()


def test_diffusion_smooths_noise_but_not_a_step():
    step = np.repeat([[0.0, 1.0]], 32, 0).repeat(16, 1)
    smooth = diffuse(step + np.random.default_rng(0).normal(0, 0.05, step.shape))
    assert smooth[:, :12].std() < 0.02
    assert (smooth[:, 16] - smooth[:, 15]).mean() > 0.8


def test_invertd_returns_batched_predictions_to_the_acquired_scan():
    transform = Compose([FlattenRetinad("image", 1, label_keys="label", ignore_value=-1)])
    scan, labels = make_phantom("oct", 0)
    flat = transform({"image": MetaTensor(scan.voxels, affine=scan.affine), "label": labels[None]})
    assert (flat["label"] != -1).sum() == labels.size < flat["label"].numel()
    batch = list_data_collate([flat])
    batch["pred"] = batch["image"] * 0 + batch["label"]
    restored = Invertd("pred", transform, "image")(decollate_batch(batch)[0])["pred"]
    assert np.array_equal(restored[0], labels)
    assert np.allclose(restored.affine, scan.affine)
    assert np.array_equal(transform.inverse(flat)["image"], scan.voxels)


def test_a_single_bscan_is_inverted():
    bscan = torch.as_tensor(make_phantom("oct", 0)[0].voxels[..., 5])
    transform = FlattenRetina(depth_axis=1)
    flat = transform(bscan)
    assert flat.shape[2] > bscan.shape[2]
    assert torch.equal(transform.inverse(flat), bscan)


@pytest.mark.parametrize(
    ("image", "axis", "message"),
    [
        (np.zeros((32, 32)), 2, "not an axis"),
        (np.zeros((32, 32, 4)), 2, "too small"),
        (np.full((32, 32), np.nan), 0, "NaN"),
    ],
)
def test_bad_input_is_named(image, axis, message):
    with pytest.raises(InputError, match=message):
        find_shifts(image, axis)
