import shutil
import subprocess
import sys
import zipfile

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from monai.bundle import ConfigParser
from scipy.spatial.transform import Rotation

from monai_semiweak.bundle import export_bundle, load_model
from monai_semiweak.bundle.files import write_bundle
from monai_semiweak.data.formats import read_scan
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine.inference import sliding_window
from monai_semiweak.engine.inference.loading import load_plan
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.engine.run_folder import RunFolder
from monai_semiweak.errors import InputError
from tests.data.test_formats import save

CASE = "Mustermann8.nii"


def voxels(path):
    return sitk.GetArrayFromImage(sitk.DICOMOrient(sitk.ReadImage(path), "RAS")).T


@pytest.fixture(scope="module")
def predicted(finished, ball_data, semiweak, tmp_path_factory):
    out = tmp_path_factory.mktemp("predicted")
    assert semiweak("predict", finished.root, ball_data / "images" / CASE, "--out", out).exit_code == 0
    return out / CASE


def test_a_prediction_is_in_the_user_s_values(predicted, ball_data):
    labels, truth = voxels(predicted), voxels(ball_data / "truth" / CASE)
    assert labels.dtype.kind == "u" and set(np.unique(labels)) == {0, 3, 7} and (labels == truth).mean() > 0.95


def test_every_format_and_grid_gives_the_same_labels_in_space(finished, ball_data, semiweak, predicted, tmp_path):
    (tmp_path / "in").mkdir()
    image = nib.load(ball_data / "images" / CASE)
    turn = nib.affines.from_matvec(Rotation.from_euler("xz", [12, 20], degrees=True).as_matrix())
    oblique = nib.Nifti1Image(np.asanyarray(image.dataobj), turn @ image.affine)
    flipped, shuffled = [[0, -1], [1, -1], [2, 1]], [[2, -1], [0, 1], [1, -1]]
    images = {"a.nii.gz": image.as_reoriented(flipped), "b.nrrd": oblique.as_reoriented(shuffled), "c.mha": oblique}
    images["dicom"] = oblique
    for name, one in images.items():
        save(tmp_path / "in" / name, np.asanyarray(one.dataobj), one.affine)
    assert semiweak("predict", finished.root, tmp_path / "in", "--out", tmp_path / "out").exit_code == 0
    for name, one in images.items():
        (file,) = (tmp_path / "out").glob(f"{name}*")
        np.testing.assert_allclose(read_scan([file]).affine, one.affine, atol=1e-3)
        assert np.array_equal(voxels(file), voxels(predicted))


def test_a_long_scan_is_predicted_a_slab_at_a_time(finished, ball_data, monkeypatch):
    model, scan = load_model(finished.root), read_scan([ball_data / "images" / CASE])
    model = Model(model.plan.changed({"inference": {"window": (16, 16, 16), "one_piece": ()}}), model.network)
    long = Scan(np.tile(scan.voxels, 8), scan.affine)
    whole, seen, slide = model.segment(long), [], sliding_window.blend
    monkeypatch.setattr(sliding_window, "SLAB_VALUES", 3 * 16 * 16 * 32)
    monkeypatch.setattr(
        sliding_window,
        "blend",
        lambda slab, *a, **k: seen.append(slab.numel()) or slide(slab, *a, **k),
    )
    assert (model.segment(long) == whole).mean() > 0.99 and max(seen) == whole.size // 3


def test_predicting_imports_neither_monai_nor_matplotlib(finished, ball_data, tmp_path):
    code = (
        "import sys; from monai_semiweak.cli import main; main(standalone_mode=False); "
        "sys.exit(' '.join({'monai', 'matplotlib', 'ignite', 'torch._dynamo'} & set(sys.modules)) or None)"
    )
    words = "predict", finished.root, ball_data / "images" / CASE, "--out", tmp_path
    subprocess.run([sys.executable, "-c", code, *words], check=True)
    assert (tmp_path / "review.html").is_file()


def test_a_slicer_segmentation(finished, ball_data, semiweak, predicted, tmp_path):
    semiweak("predict", finished.root, ball_data / "images" / CASE, "--out", tmp_path, "--seg-nrrd")
    file = tmp_path / "Mustermann8.seg.nrrd"
    names = {sitk.ReadImage(file).GetMetaData(f"Segment{number}_Name") for number in (0, 1)}
    assert names == {"$1/0", "<script>"} and np.array_equal(voxels(file), voxels(predicted))


def test_a_bad_file_is_named_the_rest_are_predicted_and_nothing_is_overwritten(finished, ball_data, semiweak, tmp_path):
    images = shutil.copytree(ball_data / "images", tmp_path / "in")
    (images / "Mustermann3.nii").write_bytes((images / CASE).read_bytes()[:999])
    nib.save(nib.Nifti1Image(np.full((16, 16, 12), np.nan, np.float32), np.eye(4)), images / "Mustermann5.nii")
    result = semiweak("predict", finished.root, images, "--out", tmp_path / "out")
    assert result.exit_code == 1 and "Mustermann3" in result.output and "Mustermann5" in result.output
    assert len(list((tmp_path / "out").glob("*.nii"))) == 7
    assert "--overwrite" in semiweak("predict", finished.root, images, "--out", tmp_path / "out").output
    assert "replace the image" in semiweak("predict", finished.root, images, "--out", images, "--overwrite").output


def test_only_the_private_folder_knows_cases_and_paths(finished, ball_data, semiweak, predicted, tmp_path):
    assert semiweak("export", finished.root, "--out", tmp_path / "model.zip").exit_code == 0
    zipfile.ZipFile(tmp_path / "model.zip").extractall(tmp_path)
    exported = [path for path in (tmp_path / "model").rglob("*") if path.is_file()]
    configs = {"plan.json", "metadata.json", "inference.json", "train.json", "logging.conf"}
    assert {path.name for path in exported if path.suffix != ".py"} >= configs | {"model.pt", "README.md", "LICENSE"}
    open_part = [path for path in finished.root.rglob("*") if path.is_file() and finished.private not in path.parents]
    for path in exported + open_part:
        for secret in "Mustermann", ball_data.name, finished.root.name, str(tmp_path.parent):
            assert secret.encode() not in path.read_bytes()
    semiweak("predict", tmp_path / "model", ball_data / "images" / CASE, "--out", tmp_path / "out")
    assert np.array_equal(voxels(tmp_path / "out" / CASE), voxels(predicted))
    with pytest.raises(InputError, match="exists"):
        export_bundle(finished.root, tmp_path / "model")


def test_names_stay_text(finished, tmp_path):
    names = ["$x", "@y", "%z", "<script>", "=1+1", "![a](b)|c\n- d"]
    classes = {"names": names, "values": list(range(6))}
    changes = {"classes": classes, "channels": ["$1/0"], "note": "$1/0", "inference": {"one_piece": []}}
    folder = RunFolder(tmp_path)
    write_bundle(folder, load_plan(finished.root).changed(changes))
    parser = ConfigParser()
    parser.read_config(folder.plan.with_name("inference.json"))
    parser.read_meta(folder.plan.with_name("metadata.json"))
    meta = parser.get_parsed_content("_meta_")
    assert [name.strip() for name in meta["network_data_format"]["outputs"]["pred"]["channel_def"].values()] == names
    card = folder.card.read_text()
    assert "| 3 | &lt;script&gt; |" in card and r"| 5 | !\[a\](b)\|c - d |" in card
    assert list(load_plan(tmp_path).classes.names) == names


def test_weights_that_hold_code_are_refused(finished, tmp_path):
    export_bundle(finished.root, tmp_path / "model")
    torch.save({"head.weight": RunFolder(tmp_path)}, RunFolder(tmp_path / "model").weights)
    with pytest.raises(InputError, match="more than weights"):
        load_model(tmp_path / "model")


@pytest.mark.parametrize(("ending", "options"), [(".nii", []), (".seg.nrrd", ["--seg-nrrd"])])
def test_overwrite_replaces_predictions_but_no_annotation(finished, ball_data, semiweak, tmp_path, ending, options):
    command = "predict", finished.root, ball_data / "images" / CASE, "--out", tmp_path, "--overwrite", *options
    assert semiweak(*command).exit_code == semiweak(*command).exit_code == 0
    drawn = tmp_path / f"Mustermann8{ending}"
    sitk.WriteImage(sitk.ReadImage(ball_data / "truth" / CASE), drawn)
    before = drawn.read_bytes()
    assert "Kept 1 file" in semiweak(*command).output and drawn.read_bytes() == before
    shutil.rmtree(tmp_path / ".originals")
    assert "may be annotation" in semiweak(*command).output and drawn.read_bytes() == before


def test_a_slice_for_a_3d_model_and_a_zipped_bundle_are_refused(finished, semiweak, tmp_path):
    image, archive = tmp_path / "a.nii", tmp_path / "model.zip"
    nib.save(nib.Nifti1Image(np.eye(16, dtype=np.float32)[..., None], np.eye(4)), image)
    zipfile.ZipFile(archive, "w").close()
    assert "single slice" in semiweak("predict", finished.root, image, "--out", tmp_path / "out").output
    assert "Unzip" in semiweak("predict", archive, image, "--out", tmp_path / "out").output
