"""The pipelines in the top-level transforms/ folder, run from files as a bundle would."""

from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser
from monai.data import MetaTensor, list_data_collate
from monai.transforms import Compose
from PIL import Image

from monai_semiweak.data.phantoms import make_phantom

CONFIGS = Path(__file__).parents[2] / "transforms"
PIPELINES = {"oct": ("oct", (1, 160, 160, 16)), "brain_mri": ("brain", (4, 96, 96, 32)), "em": ("em", (1, 256, 256))}


def parse(*names, **overrides):
    parser = ConfigParser()
    parser.read_config([CONFIGS / f"{name}.yaml" for name in names])
    parser.update(overrides)
    return parser


def write(folder, name, voxels, affine):
    """(channels, i, j, k) as a NIfTI file, or as a PNG if it has one slice."""
    voxels = np.moveaxis(voxels, 0, -1).squeeze()
    if voxels.ndim == 2:
        Image.fromarray(voxels.T.astype(np.uint8)).save(folder / f"{name}.png")
        return folder / f"{name}.png"
    nib.save(nib.Nifti1Image(voxels, np.diag([-1, -1, 1, 1]) @ affine), folder / f"{name}.nii")
    return folder / f"{name}.nii"


def test_every_config_is_tested():
    assert {path.stem for path in CONFIGS.glob("*.yaml")} == {*PIPELINES, "weak_strong"}


@pytest.mark.parametrize("name", PIPELINES)
def test_training_patches_hold_the_little_that_was_annotated(tmp_path, name):
    kind, shape = PIPELINES[name]
    scan, labels = make_phantom(kind, 0)
    sparse = np.full_like(labels, 255)
    sparse[tuple(np.argwhere(labels == 2)[0])] = 2
    files = {key: write(tmp_path, key, x, scan.affine) for key, x in (("image", scan.voxels), ("label", sparse[None]))}
    parser = parse(name, "weak_strong")
    steps = [parser.get_parsed_content(step) for step in ("preprocessing", "augmentation", "views")]
    transform = Compose(steps).set_random_state(0)
    batch = list_data_collate([transform(files) for _ in range(2)])
    assert batch["image"].shape == batch["image_strong"].shape == (2, *shape)
    assert all(label.unique().tolist() == [2, 255] for label in batch["label"])
    assert transform({"image": files["image"]})["image_cut"].shape == (1, *shape[1:])


@pytest.mark.parametrize("name", PIPELINES)
def test_predictions_return_to_the_files_grid(tmp_path, name):
    scan, labels = make_phantom(PIPELINES[name][0], 0)
    files = {key: write(tmp_path, key, x, scan.affine) for key, x in (("image", scan.voxels), ("label", labels[None]))}
    parser = parse(name)
    case = parser.get_parsed_content("preprocessing")(files)
    case["pred"] = MetaTensor(torch.cat([case["label"] == label for label in range(4)]).float())
    predicted = parser.get_parsed_content("postprocessing")(case)["pred"][0].numpy()
    assert predicted.shape == labels.squeeze().shape
    assert (predicted != labels.squeeze()).sum() < 0.05 * np.count_nonzero(labels)


def test_the_oct_pipeline_takes_single_bscans(tmp_path):
    bscan = write(tmp_path, "bscan", make_phantom("oct", 0)[0].voxels[..., 5:6], None)
    parser = parse("oct", resized=[200, 200], patch_size=[-1, -1], mirror_axes=[0])
    transform = Compose([parser.get_parsed_content(step) for step in ("preprocessing", "augmentation")])
    assert transform({"image": bscan})["image"].shape == (1, 200, 200)
