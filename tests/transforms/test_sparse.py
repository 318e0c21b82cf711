import numpy as np
import pytest
import torch
from monai.data import MetaTensor
from monai.transforms import Compose, Invertd, Resize

from monai_semiweak.errors import InputError
from monai_semiweak.transforms import (
    RandSparseAffine,
    RandSparseAffined,
    SparsePad,
    SparsePadd,
    SparseResize,
    SparseResized,
    SparseSpacing,
    SparseSpacingd,
)

LABELS = {"label_keys": "label", "ignore_value": 255}
AFFINE = np.array([[0, -1.0, 0, 5], [1, 0, 0, -3], [0, 0, 2, 7], [0, 0, 0, 1]])


def world(image):
    """Each voxel's position in millimetres, by its affine."""
    return np.einsum(
        "ij,j...->i...", image.affine[:3], np.stack([*np.indices(image.shape[1:]), np.ones(image.shape[1:])])
    )


def sample(shape=(12, 14, 10)):
    """An image whose channels are its own world coordinates, and a label map with one annotated slice."""
    label = MetaTensor(torch.full((1, *shape), 255, dtype=torch.uint8), affine=AFFINE)
    label[..., 4] = 0
    label[:, 3:6, 4:8, 4] = 7
    return {"image": MetaTensor(world(label).astype(np.float32), affine=AFFINE, meta={"name": "a"}), "label": label}


@pytest.mark.parametrize("first", [0, 1])
def test_spacing_keeps_every_annotated_slice(first):
    label = MetaTensor(torch.full((1, 8, 8, 20), 255))
    label[..., first], label[..., first + 6], label[..., first + 12] = 0, 5, 1000
    coarse = SparseSpacing(2.0, ignore_value=255)(label)
    assert coarse[0, 0, 0].tolist() == [0, 255, 255, 5, 255, 255, 1000, 255, 255, 255]
    assert coarse.pixdim.tolist() == [2, 2, 2]


def test_an_image_is_resized_as_monai_does():
    image = sample()["image"]
    ours, theirs = SparseResize((6, -1, 15))(image), Resize((6, -1, 15), mode="trilinear")(image)
    assert torch.allclose(ours, theirs, atol=1e-5)


def test_nearly_whole_labels_are_rounded():
    assert SparseResize(1, ignore_value=255)(torch.tensor([[[0.9999, 255.0]]])).item() == 1


@pytest.mark.parametrize(
    ("dtype", "ignore"), [(torch.uint8, 255), (torch.uint8, -1), (torch.bool, 2), (torch.float32, 3)]
)
def test_padding_is_unannotated(dtype, ignore):
    padded = SparsePad((1, 5), ignore_value=ignore)(torch.tensor([[[0, 1]]], dtype=dtype))
    assert padded.tolist() == [[[ignore, 0, 1, ignore, ignore]]]


@pytest.mark.parametrize(
    "transform",
    [
        SparseResized("image", (6, 7, 20), **LABELS),
        SparseSpacingd("image", (2, 0.5, -1), **LABELS),
        SparsePadd("image", (15, 4, 14), **LABELS),
        RandSparseAffined("image", 8, rotation=30, zoom=0.2, mirror_axes=[0, 2], **LABELS).set_random_state(0),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_the_affine_follows_the_voxels(transform):
    before = sample()
    after = transform(before)
    source = np.einsum(
        "ij,j...->i...", np.linalg.inv(AFFINE[:3, :3]), world(after["image"]) - AFFINE[:3, 3:, None, None]
    )
    inside = ((source >= 0) & (source <= np.reshape([11, 13, 9], (3, 1, 1, 1)))).all(0)
    assert inside.mean() > 0.3
    assert np.allclose(after["image"].numpy()[:, inside], world(after["image"])[:, inside], atol=1e-3)
    assert torch.equal(after["label"].affine, after["image"].affine)
    assert (after["label"].dtype, after["image"].meta["name"]) == (torch.uint8, "a")
    assert np.array_equal(before["image"].affine, AFFINE)
    assert not before["image"].applied_operations


def test_invertd_returns_a_label_map_to_its_grid():
    before = sample()
    transform = Compose([SparseSpacingd("image", (0.5, 0.4, 1), **LABELS), SparsePadd("image", 41, **LABELS)])
    after = transform(before)
    restored = Invertd("pred", transform, "image")({**after, "pred": after["label"].clone()})["pred"]
    assert torch.equal(restored, before["label"])
    assert np.allclose(restored.affine, AFFINE)


@pytest.mark.parametrize("geometry", [{}, {"rotation": 45, "zoom": 0.7, "mirror_axes": [0, 1], "transpose": True}])
@pytest.mark.parametrize("voxel", [(0, 0), (39, 17), (20, 20)])
def test_every_patch_holds_the_only_mark_and_no_invented_background(geometry, voxel):
    label = torch.full((1, 40, 30), 255)
    label[(0, *voxel)] = 1
    transform = RandSparseAffine((8, 5), ignore_value=255, **geometry).set_random_state(0)
    assert all(transform(label).unique().tolist() == [1, 255] for _ in range(30))


def test_a_plain_crop_interpolates_and_pads_nothing_and_reaches_everywhere():
    image = torch.arange(1.0, 43).reshape(1, 6, 7)
    transform = RandSparseAffined("image", 4, allow_missing_keys=True, **LABELS).set_random_state(0)
    corners = set()
    for _ in range(100):
        patch = transform({"image": image})["image"]
        row, column = divmod(round(patch[0, 0, 0].item()) - 1, 7)
        assert torch.allclose(patch, image[:, row : row + 4, column : column + 4], atol=1e-4)
        corners.add((row, column))
    assert len(corners) == 12


def test_a_wholly_unannotated_map_stays_so():
    label = torch.full((1, 6, 6), 255)
    for transform in (RandSparseAffine(4, ignore_value=255), SparseResize(4, ignore_value=255)):
        assert torch.equal(transform(label), label[:, :4, :4])


def test_mistakes_are_named():
    with pytest.raises(InputError, match="needs ignore_value"):
        SparsePadd("image", 8, label_keys="label")
    with pytest.raises(InputError, match="one grid"):
        SparsePadd("image", 8, **LABELS)({"image": torch.zeros(1, 4, 4), "label": torch.zeros(1, 4, 5)})
    with pytest.raises(InputError, match="one channel"):
        SparseResize(2, ignore_value=255)(torch.zeros(3, 4, 4))
    with pytest.raises(InputError, match="EnsureChannelFirst"):
        SparseResize(2)(torch.zeros(4, 4))
