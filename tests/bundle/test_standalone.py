"""Exported and pretrained bundles, where only MONAI is installed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

from monai_semiweak.bundle import export_bundle, load_model
from monai_semiweak.bundle.export import make_standalone
from monai_semiweak.bundle.files import write_bundle
from monai_semiweak.data.formats import is_untouched, read_scan
from monai_semiweak.data.phantoms import Retina, draw_retina
from monai_semiweak.engine.inference.loading import load_plan
from monai_semiweak.engine.run_folder import RunFolder
from monai_semiweak.engine.weights import save_tensors

pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")
BUNDLES = Path(__file__).parents[2] / "bundles"
RELEASED = Path(__file__).with_name("version_1") / "finished"
WITH_ONLY_MONAI = """
import json, runpy, sys
sys.modules.update(dict.fromkeys(["monai_semiweak", "SimpleITK", "pydantic", "jinja2", "itk"]))
import monai.bundle, pathlib, torch
for root, images, out in json.loads(sys.argv[1]):
    root = pathlib.Path(root)
    config = str(root / "configs/inference.json")
    sys.argv[1:] = ["run", "--config_file", config, "--dataset_dir", images, "--output_dir", out]
    runpy.run_module("monai.bundle", run_name="__main__")
    stored = torch.load(root / "models/model.pt")
    loaded = monai.bundle.load(root.name, bundle_dir=root.parent, device="cpu").state_dict()
    assert all(torch.equal(loaded[name], stored[name]) for name in stored)
"""


def untrained(folder, changes):
    """A bundle whose labels follow the image closely, as an untrained network's do once its logits are balanced."""
    plan = load_plan(BUNDLES / "cardiac_mri").changed({"network": {"channels": (4, 4), "strides": ((2, 2),)}} | changes)
    torch.manual_seed(0)
    network = plan.build_network()
    network.head.bias.data -= network.eval()(torch.randn(1, len(plan.channels), 16, 16)).mean((0, 2, 3)).data
    write_bundle(RunFolder(folder), plan)
    save_tensors(network.state_dict(), RunFolder(folder).weights)
    return folder


def in_three_poses(image, folder):
    folder.mkdir()
    turn = nib.affines.from_matvec(Rotation.from_euler("xz", [12, 20], degrees=True).as_matrix())
    nib.save(image, folder / "plain_0000.nii")
    nib.save(image.as_reoriented([[0, -1], [1, -1], [2, 1]]), folder / "lps.nii.gz")
    oblique = nib.Nifti1Image(np.asanyarray(image.dataobj), turn @ image.affine)
    nib.save(oblique.as_reoriented([[2, -1], [0, 1], [1, -1]]), folder / "oblique.nii.gz")
    return folder


def test_exports_give_the_labels_of_the_command_without_our_package(
    finished, ball_data, heart, semiweak, runs, tiny_encoder, tmp_path
):
    balls = in_three_poses(nib.load(ball_data / "images/Mustermann8.nii"), tmp_path / "balls")
    pictures, retinas, rng = tmp_path / "pictures", tmp_path / "retinas", np.random.default_rng(0)
    pictures.mkdir(), retinas.mkdir()
    Image.fromarray(rng.integers(0, 255, (21, 34, 3), np.uint8)).save(pictures / "colour.png")
    image, _, _ = draw_retina(Retina(shape=(32, 48, 2), shadows=0), rng)
    nib.save(nib.Nifti1Image(image[0].astype(np.float32), np.eye(4)), retinas / "retina.nii")
    keep_pieces = {"inference": {"one_piece": ()}}
    colour = {"channels": tuple("rgb"), "preprocessing": {"normalisation": [{}] * 3}} | keep_pieces
    flattened = {"preprocessing": {"flatten_axis": 1, "spacing": [None] * 3}} | keep_pieces
    sources = {
        "fresh": (finished.root, balls),
        "released": (RELEASED, balls),
        "encoded": (runs.train("encoded run", encoder=tiny_encoder, steps=60).folder.root, balls),
        "colour": (untrained(tmp_path / "colour run", colour), pictures),
        "flattened": (untrained(tmp_path / "flattened run", flattened), retinas),
    }
    for name, (run, _) in sources.items():
        export_bundle(run, tmp_path / name)
    jobs = [(tmp_path / name, images) for name, (_, images) in sources.items()]
    jobs.append((BUNDLES / "cardiac_mri", in_three_poses(heart, tmp_path / "hearts")))
    listed = json.dumps([(str(root), str(images), f"{root.name}_monai") for root, images in jobs])
    done = subprocess.run(
        [sys.executable, "-B", "-c", WITH_ONLY_MONAI, listed], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]

    for root, images in jobs:
        semiweak("predict", root, images, "--out", tmp_path / f"{root.name}_ours")
        written = list((tmp_path / f"{root.name}_monai").iterdir())
        assert len(written) == len(list(images.iterdir()))
        for file in written:
            theirs, ours = read_scan([file]), read_scan([tmp_path / f"{root.name}_ours" / file.name])
            assert len(np.unique(ours.voxels)) > 1 and np.array_equal(theirs.voxels, ours.voxels), file
            assert np.allclose(theirs.affine, ours.affine, atol=1e-4) and is_untouched(file)


def test_an_export_keeps_files_and_refuses_what_it_cannot_follow(finished, ball_data, run_config, tmp_path):
    export_bundle(finished.root, tmp_path / "model")

    def predict(**overrides):
        files = {"dataset_dir": ball_data / "images/Mustermann8.nii", "output_dir": tmp_path}
        run_config(tmp_path / "model/configs/inference.json", **files | overrides)

    predict()
    predict(overwrite="true")
    for overrides, message in [
        ({}, "add --overwrite"),
        ({"output_dir": ball_data / "truth", "overwrite": True}, "may be an image or annotation"),
        ({"dataset_dir": None}, "--dataset_dir"),
        ({"outputdir": "."}, "did you mean"),
    ]:
        with pytest.raises(ValueError, match=message):
            predict(**overrides)
    load_plan(finished.root).changed({"inference": {"turns": 1}}).save(tmp_path / "model/configs/plan.json")
    with pytest.raises(ValueError, match="plan.json was edited"):
        predict()


def test_the_hippocampus_config_gives_the_labels_of_the_command(shared_data, run_config, tmp_path):
    root, image = BUNDLES / "hippocampus_mri", min((shared_data / "hippocampus/imagesTs").iterdir())
    run_config(root / "configs/inference.json", dataset_dir=image, output_dir=tmp_path)
    labels = read_scan(list(tmp_path.glob("*.nii.gz"))).voxels[0]
    assert set(np.unique(labels)) == {0, 1, 2} and np.array_equal(labels, load_model(root).segment(read_scan([image])))


def test_a_network_takes_a_slice_of_any_size():
    assert load_model(BUNDLES / "cardiac_mri").network(torch.zeros(1, 1, 216, 256)).shape == (1, 4, 216, 256)


@pytest.mark.parametrize("name", ["cardiac_mri", "hippocampus_mri"])
def test_the_pretrained_bundles_hold_todays_code(name, tmp_path):
    def texts(root):
        files = [*root.glob("scripts/**/*.py"), root / "configs/inference.json", root / "configs/train.json"]
        return {file.relative_to(root): file.read_text("utf-8") for file in files}

    shutil.copytree(BUNDLES / name / "configs", tmp_path / "configs")
    make_standalone(RunFolder(tmp_path))
    assert texts(tmp_path) == texts(BUNDLES / name), "run `python tools/refresh_bundles.py`"
