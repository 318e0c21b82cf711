"""Our transforms and heads among MONAI's `Dataset`, `Compose` and `DataLoader`."""

import nibabel as nib
import numpy as np
import pytest
import torch
from monai.data import DataLoader, Dataset, MetaTensor
from monai.transforms import Compose, LoadImaged

from monai_semiweak import networks, transforms
from monai_semiweak.data.phantoms import Retina, draw_retina

BOTH, SPARSE = ("image", "label"), {"label_keys": "label", "ignore_value": 255}
OPTIONS = {
    "FlattenRetina": {"keys": BOTH, "depth_axis": 1, **SPARSE},
    "KeepSlices": {"keys": "label", "indices": [1], "ignore_value": 255},
    "RandKeepSlices": {"keys": "label", "count": 1, "ignore_value": 255},
    **{
        f"MaskTo{kind}": {"keys": "label", "num_classes": 4} for kind in ("Boxes", "ImageLabels", "Points", "Scribbles")
    },
    "RandCutOut": {"keys": "image", "size": 2},
    "RandJitter": {"keys": "image", "brightness": 0.5},
    "RandViews": {"keys": "image", "label_keys": "label", "cutout_size": 2},
    "RandSparseAffine": {"keys": BOTH, "spatial_size": (8, 8, 2), **SPARSE},
    "SparsePad": {"keys": BOTH, "spatial_size": (40, 50, 6), **SPARSE},
    "SparseResize": {"keys": BOTH, "spatial_size": (16, 16, 4), **SPARSE},
    "SparseSpacing": {"keys": BOTH, "pixdim": (2, 2, 1), **SPARSE},
}


@pytest.mark.parametrize("name", [name for name in transforms.__all__ if f"{name}d" in transforms.__all__])
def test_a_transform_takes_loaded_files_and_its_results_collate(name, tmp_path):
    image, label, _ = draw_retina(Retina(shape=(32, 48, 4), shadows=0), np.random.default_rng(0))
    for key, voxels in {"image": image[0], "label": label}.items():
        nib.save(nib.Nifti1Image(voxels.astype(np.float32), np.eye(4)), tmp_path / f"{key}.nii")
    load, files = LoadImaged(BOTH, ensure_channel_first=True), {key: tmp_path / f"{key}.nii" for key in BOTH}
    chain = Compose([load, getattr(transforms, f"{name}d")(**OPTIONS[name])])
    (batch,), before = DataLoader(Dataset([files] * 2, chain), batch_size=2), load(files)
    assert all(isinstance(batch[key], MetaTensor) and len(batch[key]) == 2 for key in BOTH)
    assert any(key not in before or not torch.equal(value[0], before[key]) for key, value in batch.items())


@pytest.mark.parametrize("network", [networks.LightUNet, networks.ThesisUNet3D])
def test_networks_and_heads_take_a_batch(network):
    (images,) = DataLoader([MetaTensor(torch.randn(1, 8, 8, 8)) for _ in range(2)], batch_size=2)
    network, head = network(3, 1, 3, channels=(8, 8), head="prototypes"), networks.EmbeddingHead(8)

    def outputs(image):
        return network(image), head.sample(network.features(image)[-1], torch.arange(6).view(2, 3))

    torch.testing.assert_close([one.as_tensor() for one in outputs(images)], list(outputs(images.as_tensor())))
