"""The command itself, with its training processes, under a script that uses MONAI Label's client."""

import re
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk

from monai_semiweak.data.formats import read_scan
from monai_semiweak.data.layouts import open_dataset
from monai_semiweak.label.workspace import Workspace

pytest.importorskip("monailabel")
import psutil  # noqa: E402
import requests  # noqa: E402
from monailabel.client.client import MONAILabelClient  # noqa: E402

from tests.label.plugin import AS_SLICER_ASKS, Slicer, refused  # noqa: E402

SMALL_BATCHES = {"sampling": {"batch_size": 2}}
VIEWER = "http://localhost:3000"
DONE = {"flipped": [5, 8, 15], "oblique": [0, 6, 9]}  # 15 and 0 are empty


def wait_for(answer, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := answer()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


@pytest.fixture(scope="module")
def server(tmp_path_factory, make_scene):
    studies, desk = tmp_path_factory.mktemp("studies"), tmp_path_factory.mktemp("desk")
    scenes = {
        "flipped": make_scene(studies / "flipped.nii.gz", "flipped", 0),
        "turned": make_scene(studies / "turned.nrrd", "turned", 1),
        "oblique": make_scene(desk / "upload.nii.gz", "oblique", 2),
    }
    (studies / "._flipped.nii.gz").write_bytes(b"left by a Mac")
    log = desk / "server.log"
    command = [sys.executable, "-c", "from monai_semiweak.cli import main; main()", "serve", studies]
    with log.open("w") as output:
        options = ["--classes", "liver, cyst", "--port", "0", "--allow-origin", VIEWER]
        process = subprocess.Popen([*command, *options], stdout=output, stderr=subprocess.STDOUT)
    try:
        wait_for(lambda: "Serving" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        url = re.search(r"Serving 2 scan\(s\) at (\S+)\. ", log.read_text())[1]
        client = MONAILabelClient(url, str(desk), "expert")
        yield SimpleNamespace(
            url=url,
            client=client,
            scenes=scenes,
            studies=studies,
            work=studies / "semiweak",
            process=process,
            first_info=client.info(),
            first_sample=client.next_sample("uncertainty", {}),
            originals={path: path.read_bytes() for path in studies.glob("*.*")},
        )
    finally:
        process.terminate()
        assert process.wait(60) == 0, log.read_text()


@pytest.fixture(scope="module")
def annotated(server):
    with refused("no model yet"):
        server.client.infer("semiweak", "flipped", dict(AS_SLICER_ASKS))
    assert server.client.upload_image(server.scenes["oblique"].path, "oblique") == {"image": "oblique"}
    for case, slices in DONE.items():
        scene = server.scenes[case]
        # The other slices hold a prediction that has the two classes the wrong way round.
        painted = scene.painted(slices, elsewhere=np.array([0, 2, 1])[scene.truth])
        path, params = scene.export(painted, ("cyst", "slice done", "liver"))
        assert server.client.save_label(case, path, params=params) == {"image": case, "label": case}
    return server


@pytest.fixture(scope="module")
def trained(annotated):
    client = annotated.client
    config = client.info()["trainers"]["semiweak"]["config"]
    client.train_start("semiweak", config | {"steps": 150, "method": "self_training", "changes": SMALL_BATCHES})
    wait_for(lambda: client.train_status()["status"] not in ("SUBMITTED", "RUNNING"))
    assert client.train_status()["status"] == "DONE", client.train_status()["details"]
    return annotated


def predict(server, case):
    path, params = server.client.infer("semiweak", case, dict(AS_SLICER_ASKS))
    assert path.endswith(".nrrd")
    assert params["label_names"] == {"liver": 1, "cyst": 2, "slice done": 3, "volume done": 4}
    return server.scenes[case].read(path)


def train_and_wait(server, **params):
    """In the server's own process, which spares the start of another."""
    return requests.post(f"{server.url}/train/semiweak?run_sync=true", json=params)


def test_before_any_model_it_offers_segments_and_a_first_slice(server):
    assert server.first_info["labels"] == ["liver", "cyst", "slice done", "volume done"]
    assert {name: model["type"] for name, model in server.first_info["models"].items()} == {
        "propagate": "scribbles",
        "click": "deepgrow",
    }
    sample = server.first_sample
    assert Path(sample["path"]).read_bytes() == server.scenes[sample["id"]].path.read_bytes()
    assert sample["PatientID"] == f"{sample['id']} (do the slice at {sample['position']})"
    assert server.scenes[sample["id"]].truth[..., sample["slice"]].any()


def test_it_listens_on_loopback_and_answers_no_other_origin(server):
    listening = [one for one in psutil.Process(server.process.pid).net_connections() if one.status == "LISTEN"]
    assert [one.laddr.ip for one in listening] == ["127.0.0.1"]
    image = f"{server.url}/datastore/image?image=flipped"
    assert requests.get(image).content == server.scenes["flipped"].path.read_bytes()
    assert requests.get(image, headers={"Origin": VIEWER}).headers["access-control-allow-origin"] in (VIEWER, "*")
    for headers in {"Origin": "https://other.example"}, {"Origin": "null"}, {"Host": "other.example"}:
        assert requests.get(image, headers=headers).status_code == 403
    assert requests.post(f"{server.url}/train/semiweak", headers={"Origin": "https://other.example"}).status_code == 403


def test_only_the_marked_slices_become_annotation(annotated):
    assert annotated.client.info()["datastore"]["completed"] == 2  # or Slicer's Train button stays grey
    for case, slices in DONE.items():
        scene = annotated.scenes[case]
        stored = scene.read(annotated.client.download_label(case, "final"))
        assert np.flatnonzero((stored >= 0).any((0, 1))).tolist() == slices
        np.testing.assert_array_equal(stored[2:, :, slices], scene.truth[2:, :, slices])


def test_training_takes_the_slices_and_the_unlabelled_scan(trained):
    drawn = {case.name: case.load()[1].drawn.any((0, 1)) for case in open_dataset(trained.work).cases}
    assert {name: np.flatnonzero(slices).tolist() for name, slices in drawn.items()} == DONE | {"turned": []}
    assert "Model-labelled 3 of 3 cases" in (trained.work / "models/001/private/train.log").read_text()
    assert trained.client.info()["models"]["semiweak"]["type"] == "segmentation"


@pytest.mark.parametrize("case", ["flipped", "oblique", "turned"])
def test_inference_finds_the_structures_on_the_scans_own_grid(trained, case):
    labels, truth = predict(trained, case), trained.scenes[case].truth
    assert labels.dtype == np.uint8
    assert min(dice(labels == label, truth == label) for label in (1, 2)) > 0.7


def test_a_bundle_gives_the_classes_and_the_first_model(trained, tmp_path):
    start = trained.work / "models" / "001"
    same, other = Workspace(tmp_path / "same", start), Workspace(tmp_path / "other", start)
    same.open()
    other.open(["spleen"])
    labels = same.predictor().segment(read_scan([trained.scenes["turned"].path]))
    np.testing.assert_array_equal(labels, predict(trained, "turned"))
    assert other.latest == start and other.predictor() is None


def test_a_scan_that_is_only_open_in_slicer_is_segmented_through_a_session(trained):
    scene = trained.scenes["oblique"]
    session = trained.client.create_session(scene.path)["session_id"]
    path, _ = trained.client.infer("semiweak", "a name in Slicer", dict(AS_SLICER_ASKS), session_id=session)
    np.testing.assert_array_equal(scene.read(path), predict(trained, "oblique"))


def test_a_prediction_that_is_sent_back_is_no_annotation(trained):
    path, params = trained.scenes["turned"].export(predict(trained, "turned"))
    with refused("No slice is marked as done"):
        trained.client.save_label("turned", path, params=params)
    with refused("does not name its segments"):
        trained.client.infer("semiweak", "turned", {"save_label": True, "label_tag": "final"})
    trained.client.save_label("turned", path, "original", params)
    assert list(trained.client.datastore()["objects"]["turned"]["labels"]) == ["original"]


@pytest.mark.parametrize("strategy", ["uncertainty", "diversity", "random"])
def test_next_sample_names_a_new_slice_each_time(trained, strategy):
    samples = [trained.client.next_sample(strategy, {}) for _ in range(3)]
    assert len({(one["id"], one["slice"]) for one in samples}) == 3
    for one in samples:
        assert one["axis"] == "k" and one["slice"] in set(range(16)) - set(DONE.get(one["id"], []))
    if strategy != "random":
        assert trained.scenes[samples[0]["id"]].truth[..., samples[0]["slice"]].any()


@pytest.mark.parametrize(("case", "name", "label"), [("flipped", "liver", 1), ("oblique", "cyst", 2)])
def test_propagation_returns_the_selected_segment(trained, case, name, label):
    scene, order = trained.scenes[case], ("liver", "cyst", "slice done", "volume done", "foreground_scribbles")
    path, _ = scene.export(scene.painted([7]), order)
    info = [{"name": segment, "id": n + 1} for n, segment in enumerate(order)]
    params = {"roi": [], "label_info": info, "selected_label_name": name} | AS_SLICER_ASKS
    before = trained.work.joinpath("labels", "final", f"{case}.nii.gz").read_bytes()
    result, _ = trained.client.infer("propagate", case, params, path)
    labels = scene.read(result)
    assert np.unique(labels).tolist() == [0, 1]
    np.testing.assert_array_equal(labels[..., 7], scene.truth[..., 7] == label)
    assert dice(labels == 1, scene.truth == label) > 0.85
    assert "model-labelled" in sitk.ReadImage(result).GetMetaData("Description")
    assert trained.work.joinpath("labels", "final", f"{case}.nii.gz").read_bytes() == before


def test_the_last_good_model_outlives_a_stopped_and_a_failed_run(trained, tmp_path):
    client, before = trained.client, predict(trained, "turned")
    client.train_start("semiweak", {"steps": 300})
    stats = wait_for(lambda: (now := client.info()["train_stats"]["semiweak"])["epoch"] and now)
    assert client.train_stop()["status"] == "STOPPED"
    assert 0 < stats["epoch"] < stats["total_epochs"]
    slicer = Slicer(trained.url, tmp_path)
    assert slicer.info["name"] == "monai_semiweak"
    status = slicer.train(method="guess")
    assert status["status"] == "ERROR" and "Traceback" not in "".join(status["details"])
    assert re.match("Training FAILED.*unknown method", slicer.info["name"])
    np.testing.assert_array_equal(predict(trained, "turned"), before)
    assert [path.name for path in (trained.work / "models").iterdir()] == ["001"]


def test_each_round_starts_from_the_last_model_and_is_then_served(trained):
    truth = trained.scenes["turned"].truth
    cache = trained.work / "cache"
    prepared = {path.name: path.stat().st_mtime_ns for path in cache.glob("*.image")}
    (cache / "outdated.image").touch()
    assert train_and_wait(trained, steps=1).json() == {"bundle": str(trained.work / "models" / "002")}
    assert prepared and prepared == {path.name: path.stat().st_mtime_ns for path in cache.glob("*.image")}
    assert dice(predict(trained, "turned") == 1, truth == 1) > 0.7
    train_and_wait(trained, steps=1, from_scratch=True).raise_for_status()
    assert dice(predict(trained, "turned") == 1, truth == 1) < 0.7


def test_the_scans_are_never_changed(trained):
    client, scenes = trained.client, trained.scenes
    assert client.upload_image(scenes["flipped"].path, "flipped") == {"image": "flipped"}
    with refused("already called"):
        client.upload_image(scenes["oblique"].path, "flipped")
    with refused("cannot be a file"):
        client.upload_image(scenes["oblique"].path, "T1/T2")
    with refused("no scan called"):
        client.infer("semiweak", "missing", {})
    assert requests.delete(f"{trained.url}/datastore/image?id=flipped").status_code == 400
    assert {path: path.read_bytes() for path in trained.originals} == trained.originals
    added = set(trained.studies.iterdir()) - set(trained.originals)
    assert {path.name for path in added} == {"oblique.nii.gz", "semiweak"}
