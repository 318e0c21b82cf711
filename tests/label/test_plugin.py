"""The server under the requests of 3D Slicer's module, in the order that its buttons send them."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from click.testing import CliRunner
from PIL import Image, ImageOps

from monai_semiweak.cli import main
from monai_semiweak.data.layouts import open_dataset
from monai_semiweak.errors import InputError

pytest.importorskip("monailabel")
import requests  # noqa: E402
from monailabel.utils.async_tasks.utils import background_tasks  # noqa: E402

from tests.label.plugin import Slicer, on_grid, refused  # noqa: E402

RELEASED = Path(__file__).with_name("version_1")
MODEL = RELEASED / "semiweak" / "models" / "001"
ONE_STEP = {"steps": 1, "method": "supervised", "changes": {"sampling": {"batch_size": 1}}}
DAB, VOLUME_DONE = 3, 4


@pytest.fixture
def scans(tmp_path):
    (tmp_path / "scans").mkdir()
    return tmp_path / "scans"


@pytest.fixture
def case1(make_scene, scans):
    return make_scene(scans / "case1.nii.gz", "las")


@pytest.fixture
def namesake(make_scene, tmp_path):
    """Another patient on the same grid, in a file of the same name."""
    return make_scene(tmp_path / "case1.nii.gz", "las", 5)


def stored(slicer, case):
    """What counts, along the axes of the scan's file, with -1 where nothing does."""
    return sitk.GetArrayFromImage(sitk.ReadImage(slicer.client.download_label(case, "final"))).T


def slices_of(labels):
    return np.flatnonzero((labels >= 0).any((0, 1))).tolist()


def assert_holds(slicer, case, scene, slices):
    labels = stored(slicer, case)
    assert slices_of(labels) == slices
    np.testing.assert_array_equal(labels[2:, :, slices], scene.truth[2:, :, slices])


def train_here(slicer, **options):
    """In the server's own process, which spares the start of another."""
    reply = requests.post(f"{slicer.url}/train/semiweak?run_sync=true", json=ONE_STEP | options)
    slicer.connect(slicer.url)
    return reply


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.*") if "semiweak" not in path.relative_to(folder).parts}


@pytest.mark.parametrize("between", ["nothing", "a refusal", "a restart", "another Slicer"])
def test_a_rename_puts_no_outlines_on_the_scan_of_the_old_name(serve, scans, case1, namesake, tmp_path, between):
    slicer = Slicer(serve(scans, "liver", "cyst"), tmp_path, reverses=False)
    slicer.add_data(case1.path)
    slicer.outline(7, case1.outlines)
    slicer.submit()
    slicer.add_data(namesake.path)
    slicer.outline(7, namesake.outlines)
    if between == "a refusal":
        with refused("already called"):
            slicer.submit()
    slicer.name = "other"
    with refused("Nothing was saved"):
        slicer.submit()
    if between == "a restart":
        slicer.connect(serve(scans))
    if between == "another Slicer":
        Slicer(slicer.url, tmp_path / "colleague", user="colleague").next_sample("annotated")
    with refused("'on other' or 'on case1'"):
        slicer.submit()
    with refused("has since uploaded"):
        slicer.run()
    slicer.segments.append("on other")
    assert slicer.submit()["label"] == "other"
    assert_holds(slicer, "other", namesake, [7])
    assert_holds(slicer, "case1", case1, [7])
    assert (namesake.truth != case1.truth)[..., 7].any()


def test_the_advice_on_a_name_that_is_taken_works(serve, scans, case1, namesake, tmp_path):
    slicer = Slicer(serve(scans, "liver", "cyst"), tmp_path, reverses=False)
    slicer.add_data(namesake.path)
    slicer.outline(7, namesake.outlines)
    with refused("Rename this one in the Data module, and then press the Upload button"):
        slicer.submit()
    slicer.name = "other"
    slicer.upload()
    slicer.submit()
    assert_holds(slicer, "other", namesake, [7])
    assert not slicer.client.datastore()["objects"]["case1"]["labels"]


def test_an_upload_inherits_no_labels_and_a_bad_one_is_not_kept(serve, scans, case1, namesake, make_scene, tmp_path):
    make_scene(scans / "case2.nii.gz", "las", 1)
    slicer = Slicer(serve(scans, "liver", "cyst"), tmp_path)
    slicer.add_data(case1.path)
    slicer.outline(7, case1.outlines)
    slicer.submit()
    case1.path.unlink()
    slicer.add_data(namesake.path)
    with refused("is the name of a label"):
        slicer.upload()
    slicer.connect(serve(scans, model=MODEL))
    slicer.volume, slicer.name = sitk.Compose([slicer.volume, slicer.volume + 1]), "two channels"
    with refused("2 channel(s)"):
        slicer.upload()
    assert sorted(path.name for path in scans.iterdir()) == ["case2.nii.gz", "semiweak"]


def test_outlines_do_not_reach_a_namesake_on_the_next_projects_server(serve, scans, case1, namesake, tmp_path):
    (other := tmp_path / "other").mkdir()
    shutil.copyfile(namesake.path, other / "case1.nii.gz")
    slicer = Slicer(serve(scans, "liver", "cyst"), tmp_path, reverses=False)
    slicer.next_sample()
    slicer.outline(7, case1.outlines)
    serve(other, "liver", "cyst")
    with refused("another project's scan"):
        slicer.submit()
    serve(scans)
    slicer.submit()
    assert_holds(slicer, "case1", case1, [8])  # A left-handed scan is served with k reversed.
    assert not list(other.glob("semiweak/labels/*/*"))


def test_outlines_from_another_grid_or_for_a_replaced_scan_are_refused(serve, scans, case1, namesake, tmp_path):
    slicer = Slicer(serve(scans, "liver", "cyst"), tmp_path)
    slicer.next_sample()
    slicer.outline(7, case1.outlines)
    origin = slicer.volume.GetOrigin()
    slicer.volume.SetOrigin(np.add(origin, (2, 0, 0)))
    with refused("not drawn on 'case1'"):
        slicer.submit()
    slicer.volume.SetOrigin(origin)
    shutil.copyfile(namesake.path, case1.path)
    with refused("was replaced"):
        slicer.submit()


@pytest.mark.parametrize("reverses", [False, True], ids=["5.6", "5.8"])
@pytest.mark.parametrize("grid", ["las", "oblique", "turned"])
def test_the_slice_that_is_asked_for_is_the_one_that_is_stored(serve, scans, make_scene, tmp_path, grid, reverses):
    scene = make_scene(scans / "a.nrrd", grid)
    slicer = Slicer(serve(scans, "liver", "cyst"), tmp_path, reverses=reverses)
    sample = slicer.next_sample()
    slicer.outline(slicer.slice_at(slicer.name), scene.outlines)
    slicer.submit()
    assert_holds(slicer, "a", scene, [sample["slice"]])


@pytest.mark.parametrize("name", ["case1", "CASE1", "case1 (do the slice at S 47.8 mm)"])
def test_a_scan_opened_by_hand_is_recognised_though_slicer_reversed_it(serve, scans, case1, tmp_path, name):
    slicer = Slicer(serve(scans, "liver", "cyst"), tmp_path)
    slicer.add_data(case1.path)
    slicer.id = slicer.name = name  # the last is from a saved scene
    slicer.outline(15 - 6, case1.outlines)
    slicer.submit()
    assert_holds(slicer, "case1", case1, [6])
    assert slicer.info["datastore"]["total"] == 1


def test_a_slice_is_propagated_where_slicer_shows_it(serve, scans, case1, tmp_path):
    slicer = Slicer(serve(scans, "liver", "cyst"), tmp_path)
    slicer.next_sample()
    slicer.outline(15 - 6, case1.outlines)
    slicer.update_scribbles("liver")
    drafted, truth = slicer.labels == 1, on_grid(case1.outlines, slicer.volume) == 1
    assert 2 * (drafted & truth).sum() / (drafted.sum() + truth.sum()) > 0.85


@pytest.mark.parametrize("header", ["qform differs", "sheared", "no transform"])
def test_a_scan_that_programs_place_differently_is_annotated_on_its_own_voxels(serve, scans, case1, tmp_path, header):
    image = nib.load(case1.path)
    voxels, affine = np.asarray(image.dataobj), image.affine.copy()
    affine[1, 2 if header == "sheared" else 3] += 0.4 if header == "sheared" else 3
    image = nib.Nifti1Image(voxels, None, image.header)
    image.set_sform(affine, 0 if header == "no transform" else 2)
    if header != "qform differs":
        image.set_qform(None, 0)
    image.to_filename(case1.path)
    slicer = Slicer(serve(scans, "liver", "cyst"), tmp_path)
    sample = slicer.next_sample()
    k = slicer.slice_at(slicer.name)
    bright = sitk.GetArrayFromImage(slicer.volume).T[..., k] > 450
    slicer.labels[..., k] = bright
    slicer.labels[:2, :2, k] = DAB
    slicer.submit()
    drawn = open_dataset(scans / "semiweak").cases[0].load()[1].index
    assert bright.any() and np.array_equal(drawn == 1, (voxels > 450) & (np.arange(16) == sample["slice"]))


@pytest.mark.parametrize("remote", [True, False], ids=["cached", "a local file has the server's path"])
def test_slicer_is_never_shown_another_projects_scan_of_that_name(serve, scans, case1, namesake, tmp_path, remote):
    (other := tmp_path / "other").mkdir()
    shutil.copyfile(namesake.path, other / "case1.nii.gz")
    slicer = Slicer(serve(other, "liver", "cyst"), tmp_path, reverses=False, remote=remote)
    slicer.next_sample()
    slicer.connect(serve(scans, "liver", "cyst"))
    sample = slicer.next_sample()
    np.testing.assert_array_equal(sitk.GetArrayFromImage(slicer.volume)[::-1], sitk.GetArrayFromImage(case1.image))
    assert sample["checksum"].startswith("SHA256:") and scans not in Path(sample["path"]).parents


def test_an_earlier_slice_comes_back_and_can_be_corrected(serve, scans, case1, tmp_path):
    slicer = Slicer(serve(scans, "liver", "cyst"), tmp_path, reverses=False, remote=True)
    for k in 6, 7:
        slicer.add_data(case1.path)
        slicer.labels[..., k] = case1.truth[..., k]
        slicer.labels[20:, 5:8, 6] = 1  # a slip
        slicer.labels[:2, :2, k] = DAB  # in the same corner, so that the two would touch
        slicer.submit()
    slicer.connect(serve(scans))
    slicer.next_sample("annotated")
    assert slicer.name == "case1 (done at S 47.8 mm, S 49.1 mm)"
    shown = slicer.labels[..., ::-1]  # in the file's order
    assert np.array_equal(shown[..., 7] == 1, case1.truth[..., 7] == 1) and shown[20, 5, 6] == 1
    shown[..., 9] = case1.truth[..., 9]
    with refused("Only earlier slices have a dab"):
        slicer.submit()
    shown[20:, 5:8, 6] = 0
    slicer.submit()
    assert_holds(slicer, "case1", case1, [6, 7])
    assert (stored(slicer, "case1")[:2, :2, 6:8] == -1).all()  # nobody has looked under the first dabs


@pytest.mark.parametrize("way", ["next sample", "session", "upload", "imported prediction"])
def test_volume_done_after_run_keeps_the_experts_earlier_slices(serve, scans, case1, tmp_path, way):
    slicer = Slicer(serve(scans, model=MODEL), tmp_path, uploads_to_run=way == "upload")
    slicer.add_data(case1.path)
    slicer.run()
    prediction = slicer.labels.copy()
    slicer.labels[:] = 0
    slicer.outline(8, case1.outlines)
    slicer.labels[20:, 2:5, 8] = 2  # which no model would find
    slicer.submit()
    expert = stored(slicer, "case1")[..., 7]
    slicer.next_sample() if way == "next sample" else slicer.add_data(case1.path)
    if way == "imported prediction":
        slicer.labels = prediction.copy()
    else:
        slicer.run()
        assert (slicer.labels[20:, 2:5, 8] == 2).all() and np.array_equal(slicer.labels[..., 9], prediction[..., 9])
    slicer.labels[-2:, -2:, 0] = VOLUME_DONE
    for mended in 0, 1:
        slicer.labels[20:, 2:5, 3] = mended
        slicer.submit()
        labels = stored(slicer, "case1")
        assert slices_of(labels) == list(range(16)) and (labels[20:, 2:5, 12] == mended).all()
        np.testing.assert_array_equal(labels[..., 7], expert)


@pytest.mark.parametrize(
    ("way", "ending"), [("next sample", ".png"), ("remote", ".tif"), ("by hand", ".png"), ("by hand", ".jpg")]
)
def test_numbered_pictures_that_state_a_dpi_are_annotated_one_by_one(serve, scans, tmp_path, way, ending):
    for number in 1, 2:
        pixels = np.full((20, 30, 3), 40, np.uint8)
        pixels[5:12, 8 * number : 8 * number + 8] = 200, 180, 160
        Image.fromarray(pixels).save(scans / f"cell_{number}{ending}", dpi=(300, 300), quality=100)
    slicer = Slicer(serve(scans, "cell"), tmp_path, remote=way == "remote")
    for number in 1, 2:
        if way == "by hand":
            slicer.add_data(scans / f"cell_{number}{ending}")
            with refused("tick Single File"):
                slicer.upload()
            (alone := tmp_path / str(number)).mkdir()
            slicer.add_data(Path(shutil.copy(scans / f"cell_{number}{ending}", alone)))
        else:
            slicer.next_sample()
            assert slicer.labels.shape == (30, 20, 1)
        slicer.labels[:] = sitk.GetArrayFromImage(slicer.volume).T[0] > 120
        slicer.labels[:2, :2] = 2
        slicer.submit()
    drawn = slicer.labels == 1
    slicer.run()
    assert np.array_equal(slicer.labels == 1, drawn)
    for case in open_dataset(scans / "semiweak").cases:
        scan, annotation = case.load()
        assert np.array_equal(annotation.index == 1, scan.voxels[0] > 120) and annotation.index.shape == (30, 20, 1)


@pytest.mark.parametrize("orientation", [3, 6])
def test_a_photograph_is_shown_and_annotated_upright(serve, scans, tmp_path, orientation):
    pixels, exif = np.full((24, 32), 40, np.uint8), Image.Exif()
    pixels[8:16, 8:16], exif[274] = 200, orientation
    Image.fromarray(pixels).save(scans / "a.jpg", exif=exif, quality=100)
    slicer = Slicer(serve(scans, "lesion"), tmp_path)
    slicer.next_sample()
    slicer.labels[:] = sitk.GetArrayFromImage(slicer.volume).T > 120
    slicer.labels[:2, :2] = 2
    slicer.submit()
    upright = np.asarray(ImageOps.exif_transpose(Image.open(scans / "a.jpg"))).T > 120
    assert np.array_equal(open_dataset(scans / "semiweak").cases[0].load()[1].index[..., 0] == 1, upright)


def test_slicer_shows_why_a_round_failed_until_one_succeeds(serve, scans, case1, tmp_path, monkeypatch):
    slicer = Slicer(serve(scans, model=MODEL), tmp_path)
    slicer.next_sample()
    slicer.outline(8, case1.outlines)
    slicer.submit()
    train_here(slicer, method="guess")
    slicer.connect(serve(scans, model=MODEL))
    assert re.match("Training FAILED.*unknown method", slicer.info["name"])
    assert "FAILED" in slicer.next_sample()["PatientID"]

    def as_on_windows(source, target, replace=os.replace):
        if "progress" in Path(target).name:
            raise PermissionError("the server is reading it")
        replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    train_here(slicer).raise_for_status()
    assert "unknown method" not in slicer.info["name"] and slicer.info["train_stats"]["semiweak"]["models"] == 1


def test_a_round_that_was_killed_is_shown_as_failed(serve, scans, case1, tmp_path, monkeypatch):
    url = serve(scans, "liver", "cyst")
    for status in "STOPPED", "ERROR":
        monkeypatch.setitem(background_tasks, "train", [{"status": status, "end_ts": "2026-01-01 12:00:00"}])
        assert ("lack of memory" in Slicer(url, tmp_path).info["name"]) == (status == "ERROR")


def nnunet(folder, scene):
    for part in "imagesTr", "labelsTr":
        (folder / part).mkdir()
    scene.path = scene.path.rename(folder / "imagesTr" / "a_0000.nii.gz")
    labels = sitk.GetImageFromArray(np.where(np.isin(np.arange(16), [4, 7]), np.array([0, 2, 1])[scene.truth], 3).T)
    labels.CopyInformation(scene.image)
    sitk.WriteImage(sitk.Cast(labels, sitk.sitkUInt8), folder / "labelsTr" / "a.nii.gz")
    names = {"background": 0, "cyst": 1, "liver": 2, "ignore": 3}  # the model has them the other way round
    description = {"channel_names": {"0": "MR"}, "labels": names, "numTraining": 1, "file_ending": ".nii.gz"}
    (folder / "dataset.json").write_text(json.dumps(description))


@pytest.mark.parametrize("served", [".", "imagesTr"])
def test_a_datasets_annotation_is_shown_counts_and_is_never_overwritten(serve, scans, case1, tmp_path, served):
    nnunet(scans, case1)
    before, truth = contents(scans), np.array([0, 2, 1])[case1.truth]
    slicer = Slicer(serve((scans / served).resolve(), model=MODEL), tmp_path, reverses=False)
    assert slicer.info["labels"][:2] == ["cyst", "liver"] and slicer.info["datastore"]["completed"] == 1
    assert slicer.next_sample()["slice"] not in (4, 7)
    shown = slicer.labels[..., ::-1]  # in the file's order
    assert np.array_equal(np.where(shown < DAB, shown, 0), truth * np.isin(np.arange(16), [4, 7]))
    slicer.run()
    shown = slicer.labels[..., ::-1]
    assert np.mean(truth[..., 6][shown[..., 6] == 2] == 2) > 0.8
    shown[..., 9] = truth[..., 9]
    shown[:2, :2, 9] = DAB
    shown[20:, 2:5, 7] = truth[20:, 2:5, 7] = 1
    slicer.submit()
    work = scans / served / "semiweak"
    assert slices_of(np.asarray(nib.load(next(work.glob("labels/final/*.gz"))).dataobj)) == [7, 9]
    annotation = open_dataset(work).cases[0].load()[1]
    assert np.flatnonzero(annotation.drawn.any((0, 1))).tolist() == [4, 7, 9]
    np.testing.assert_array_equal(annotation.index[annotation.drawn], truth[annotation.drawn])
    if served == ".":
        train_here(slicer).raise_for_status()
        log = (work / "models/001/private/train.log").read_text()
        counted = re.search(r"liver +1 +([\d,]+)", log)[1]
        assert "3 slices in all" in log
        assert int(counted.replace(",", "")) == np.count_nonzero(truth[..., [4, 7, 9]] == 2)
    assert contents(scans) == before


@pytest.mark.parametrize("mask", ["images/case1_mask.nii.gz", "labels/case1.nii.gz"])
def test_masks_beside_plain_scans_are_not_passed_over(serve, make_scene, scans, tmp_path, mask):
    for part in "images", "labels":
        (scans / part).mkdir()
    scene = make_scene(scans / "images" / "case1.nii.gz", "las")
    shutil.copyfile(scene.export(scene.truth * (np.arange(16) == 7))[0], scans / mask)
    with pytest.raises(InputError, match="first run: semiweak draft") as refusal:
        serve(scans / "images", "liver", "cyst")
    advised = shlex.split(re.search("semiweak (draft .*)", str(refusal.value))[1])
    assert CliRunner().invoke(main, [*advised, "--classes", "liver,cyst", "--slices", "painted"]).exit_code == 0
    slicer = Slicer(serve(scans / "images"), tmp_path)
    assert slicer.info["datastore"]["total"] == 1
    assert_holds(slicer, "case1", scene, [7])


def test_a_manifest_that_is_drafted_later_keeps_the_submissions(serve, make_scene, tmp_path):
    scans = shutil.copytree(RELEASED, tmp_path / "scans")
    assert CliRunner().invoke(main, ["draft", str(scans), "--classes", "cyst,liver"]).exit_code == 0
    scene = make_scene(tmp_path / "twin.nrrd", "oblique")
    assert_holds(Slicer(serve(scans), tmp_path), "a", scene, [4, 7, 8])


def test_a_workspace_of_the_first_release_opens_whole(serve, make_scene, tmp_path):
    scans = shutil.copytree(RELEASED, tmp_path / "scans")
    a, b, c = (make_scene(tmp_path / "twin.nrrd", grid, n) for n, grid in enumerate(["oblique", "flipped", "turned"]))
    slicer = Slicer(serve(scans), tmp_path, reverses=False)
    assert slicer.info["labels"] == ["liver", "cyst", "slice done", "volume done"]
    assert (slicer.info["datastore"]["total"], slicer.info["datastore"]["completed"]) == (3, 2)
    assert_holds(slicer, "a_0000", a, [4, 7, 8])
    assert_holds(slicer, "b", b, list(range(16)))
    slicer.next_sample("annotated", scan="c")
    predicted_then = on_grid(sitk.ReadImage(RELEASED / "semiweak/labels/original/c.nrrd"), c.image)
    np.testing.assert_array_equal(slicer.labels, predicted_then)
    slicer.run()
    assert predicted_then.any() and np.mean(slicer.labels != predicted_then) < 0.002
    slicer.next_sample("annotated", scan="a_0000")
    slicer.outline(15 - 10, a.outlines)  # It is left-handed, and so is served with k reversed.
    slicer.submit()
    assert_holds(slicer, "a_0000", a, [4, 7, 8, 10])
    assert sorted(path.name for path in scans.glob("semiweak/submissions/a_0000/*")) == ["001", "002", "003"]
    assert train_here(slicer).json() == {"bundle": str(scans / "semiweak" / "models" / "002")}
