import json
import os
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

# Tests, and the processes that they start, see no pretrained model unless they ask for `online`.
USUAL_CACHE = os.environ.get("HF_HUB_CACHE") or Path(os.environ.get("HF_HOME", "~/.cache/huggingface"), "hub")
MODEL_CACHE = os.environ.setdefault("TESTS_MODEL_CACHE", str(Path(USUAL_CACHE).expanduser()))  # Workers inherit it.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(Path(__file__).with_name("no_models")))
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture
def online(monkeypatch):
    """Gives a real pretrained model's folder by its name, and skips the test where it cannot be had."""
    from huggingface_hub import constants

    from monai_semiweak.pretrained import Unavailable, model_folder

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(MODEL_CACHE))

    def folder_of(name):
        try:
            return model_folder(name, "")
        except Unavailable:
            pytest.skip(f"{name} cannot be downloaded")

    return folder_of


@pytest.fixture(scope="session")
def tiny_sam(tmp_path_factory):
    """The folder of a very small SAM 2 with random weights, whose masks are sharp and mean nothing."""
    import torch
    from transformers import Sam2Config, Sam2Model

    widths = [2, 4, 8, 16]
    backbone = {"hidden_size": 2, "embed_dim_per_stage": widths, "num_attention_heads_per_stage": [1] * 4}
    backbone |= {"blocks_per_stage": [1] * 4, "global_attention_blocks": [], "model_type": "sam2_hiera_det_model"}
    config = Sam2Config(
        vision_config={"backbone_config": backbone, "backbone_channel_list": widths[::-1], "fpn_hidden_size": 16},
        prompt_encoder_config={"hidden_size": 16},
        mask_decoder_config={"hidden_size": 16, "mlp_dim": 8, "num_attention_heads": 1, "num_hidden_layers": 1},
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model, folder = Sam2Model(config), tmp_path_factory.mktemp("sam")
        for name, weights in model.named_parameters():
            if weights.ndim > 1 and "iou" not in name:
                torch.nn.init.normal_(weights)
    model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def shared_data():
    """Real data beside the checkout. Tests that use it skip where it is absent."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no shared data")
    return folder


@pytest.fixture(scope="session")
def ball_data(tmp_path_factory):
    """A bright ball (value 7) and a dark one (value 3). Eight scans have three annotated slices, and one has none.

    `truth` holds their dense labels. Class and case names are such as must never be run or shared.
    """
    folder, rng, cases = tmp_path_factory.mktemp("données v1.2"), np.random.default_rng(0), {}
    affine, voxels = np.diag([1.5, 1.5, 1.5, 1]), np.moveaxis(np.indices((16, 16, 12)), 0, -1)
    for number in range(9):
        bright, dark = (
            np.linalg.norm(voxels - centre - rng.uniform(-1, 1, 3), axis=-1) < radius
            for centre, radius in (((5, 5, 6), 4), ((11, 11, 6), 3))
        )
        truth = np.select([bright, dark], [7, 3]).astype(np.uint8)
        image = np.select([bright, dark], [200, 20], 100) + rng.normal(0, 8, truth.shape)
        sparse = np.where(np.isin(np.arange(12), [number % 3, 6, 8 + number % 4]), truth, np.uint8(255))
        name = f"Mustermann{number}"
        for kind, content in {"images": image.astype(np.int16), "masks": sparse, "truth": truth}.items():
            (folder / kind).mkdir(exist_ok=True)
            nib.save(nib.Nifti1Image(content, affine), folder / kind / f"{name}.nii")
        cases[name] = {"image": f"images/{name}.nii"} | ({"mask": f"masks/{name}.nii"} if number < 8 else {})
    manifest = {"classes": {"$1/0": 7, "<script>": 3}, "channels": ["@y"], "unannotated": 255, "cases": cases}
    (folder / "manifest.yaml").write_text(json.dumps(manifest))
    return folder


@pytest.fixture(scope="session")
def heart():
    """A short-axis phantom in which `cardiac_mri` finds its three classes. The left ventricle lies off centre."""
    i, j = np.indices((144, 128))
    left, right = np.hypot(i - 84, j - 56), np.hypot(i - 62, j - 60)
    fat, body = np.hypot(i - 74, j - 58) < 42, np.hypot((i - 72) / 66, (j - 64) / 58) < 1
    image = np.select([left < 16, left < 22, right < 27, right < 29, fat, body], [220, 60, 200, 70, 130, 60], 5)
    image = image[..., None] + np.random.default_rng(0).normal(0, 4, (144, 128, 3))
    return nib.Nifti1Image(image.astype(np.int16), np.diag([1.5, 1.5, 10, 1]))
