import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from monai_semiweak.annotations import Kind, Region
from monai_semiweak.data.checks import check_dataset
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import read_scan, write_labels, write_scan
from monai_semiweak.data.manifest import Manifest
from monai_semiweak.data.scan import Scan

DOCS = Path(__file__).parents[3] / "docs"
BOX = {"class": "liver", "i": [6, 17], "j": [6, 17], "k": [4, 11]}


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def markups(kind, system="RAS", **content):
    return {"markups": [{"type": kind, "coordinateSystem": system, **content}]}


@pytest.fixture
def documented(folder):
    for name in "abc":
        folder.volume(f"images/{name}.nii.gz")
        folder.volume(f"labels/{name}.nii.gz", folder.truth)
        folder.volume(f"slices/{name}.nii.gz", folder.painted(6, 10))
    folder.volume("a/liver.nii.gz", folder.truth), folder.volume("a/gtv.nii.gz", folder.truth // 2)
    scribbles = np.zeros_like(folder.truth)
    scribbles[:, 12, 7] = np.array([9, 1, 2])[folder.truth[:, 12, 7]]
    folder.volume("scribbles/a.nii.gz", scribbles)
    folder.text("slices.csv", "case,slice\na,6\na,10\n")
    folder.text("points.csv", "case,class,i,j,k\nb,liver,7,7,5\n")
    folder.text("boxes.csv", "case,class,i_min,i_max,j_min,j_max,k_min,k_max\nb,liver,6,17,6,17,4,11\n")
    folder.text("findings.csv", "case,class\nc,tumour\n")
    folder.text("markups/background.mrk.json", markups("Fiducial", controlPoints=[{"position": [29, -9, 5]}]))
    folder.text("markups/R.mrk.json", markups("ROI", center=[18.5, 1.5, 16.25], size=[12, 12, 12]))
    return folder


@pytest.mark.parametrize("example", examples("annotating.md", "yaml"), ids=lambda _: "")
def test_documented_manifests_pass_the_check_and_survive_saving(documented, example):
    documented.text("manifest.yaml", example)
    assert "liver" in documented.check().summary
    manifest = Manifest.load(documented.path / "manifest.yaml")
    for name in ("copy.json", "copy.yaml"):
        manifest.save(documented.path / name)
        assert Manifest.load(documented.path / name) == manifest
        assert str(documented.path) not in (documented.path / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("example", examples("annotating.md", "python"), ids=["manifest", "arrays"])
def test_documented_python(documented, example, monkeypatch):
    monkeypatch.chdir(documented.path)
    exec(example, names := {})
    assert "1 with boxes" in check_dataset(names["dataset"]).summary


def test_documented_dataset_json(folder):
    folder.nnunet({"a": folder.painted(6, 10), "b": folder.painted(7), "c": folder.truth})
    folder.text("dataset.json", *examples("datasets.md", "json"))
    assert "2 partly outlined" in folder.check().summary
    assert [(case.name, case.patient) for case in folder.open().validation] == [("c", "p2")]


def test_yaml_keeps_names_as_typed_and_takes_windows_habits(folder):
    names = ["001", "010", "no", "1e3", "1.10", "2024-01-02"]
    folder.volume("images/new.nii")
    cases = "".join(f"  {name}: {{image: images\\new.nii}}\r\n" for name in names)
    folder.text("manifest.yaml", f"\ufeffversion: 1\r\nclasses: {{on: 010}}\r\ncases:\r\n{cases}")
    assert list(folder.annotations()) == names
    assert folder.open().classes == Classes(("background", "on"), (0, 10))
    Manifest.load(folder.path / "manifest.yaml").save(folder.path / "manifest.yaml")
    assert list(folder.annotations()) == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cases: {a: {image: x}, a: {image: y}}", "'a' is given 2 times"),
        ("cases: {a: {image: x, maks: y}}", "cases > a: unknown key 'maks'. Did you mean 'mask'?"),
        ('cases: {a: {image: "images\\new.nii"}}', "write / in place of \\"),
        ('cases: {a: {image: "images\\q.nii"}}', "write / in place of \\"),
        ("cases: {a: {image: x, slices: 3-7}}", "counting from 0"),
        ("cases: {a: {image: x, boxes: [{class: liver, i: [5, 2], j: 1}]}}", "boxes > item 1 > i: give the first"),
        ("cases: {a: {}}", "image: is missing"),
        ("cases: {a: {image: x.nii}}", "cannot find /x.nii"),
        ("cases: {}\nversion: 3", "reads versions 1 and 2"),
        ("cases: [", "cannot be read"),
    ],
)
def test_mistakes_are_named(folder, text, message):
    folder.text("manifest.yaml", f"classes: {{liver: 1}}\n{text}")
    assert message in folder.refusal()


def test_a_class_that_was_not_annotated_is_not_taught_as_background(folder):
    liver = folder.volume("liver.nii", (folder.truth > 0).astype(np.uint8))
    annotation = folder.manifest({"a": {"mask": liver, "not_annotated": "tumour"}}).annotations()["a"]
    assert annotation.candidates[:, 0, 0, 0].tolist() == [True, False, True]


def test_scribbles_leave_zero_unannotated(documented):
    documented.manifest({"a": {"scribbles": "scribbles/a.nii.gz"}}, scribble_background=9)
    expected = np.full_like(documented.truth, 3)
    expected[:, 12, 7] = documented.truth[:, 12, 7]
    assert np.array_equal(documented.annotations()["a"].index, expected)


def test_a_segmentation_without_a_class_must_say_why(folder):
    scan, classes = read_scan([folder.file(folder.volume("a.nii"))]), Classes(("background", "Liver"), (0, 1))
    write_labels(folder.truth.clip(0, 1), scan, folder.path / "a", classes, seg_nrrd=True)
    assert "no segment for tumour" in folder.manifest({"a": {"mask": "a.seg.nrrd"}}).refusal()
    folder.manifest({"a": {"mask": "a.seg.nrrd"}}, not_annotated=[], slices="all")
    assert np.array_equal(folder.annotations()["a"].index, folder.truth.clip(0, 1))


@pytest.mark.parametrize("ending", [".nii.gz", ".nii", ".nrrd", ".mha", ".tif", ".png"])
def test_a_model_labelled_mask_counts_only_where_someone_vouches_for_it(folder, ending):
    depth = slice(7, 8) if ending == ".png" else slice(None)
    image, truth = folder.file(f"image{ending}"), folder.truth[..., depth]
    write_scan(Scan(50 * truth[None].astype(np.uint8), np.eye(4)), image)
    classes = Classes(("background", "liver", "tumour"), (0, 1, 2))
    case = {"image": image.name, "mask": write_labels(truth, read_scan([image]), folder.path / "a", classes).name}
    assert "is model-labelled" in folder.manifest({"a": case}).refusal()
    assert np.array_equal(folder.manifest({"a": case | {"slices": "all"}}).annotations()["a"].index, truth)


def test_boxes_are_loose_and_say_nothing_of_the_outside_by_default(folder):
    cases = {"plain": {"boxes": [BOX]}, "full": {"boxes": [BOX], "exhaustive_boxes": True, "tight_boxes": True}}
    found = folder.manifest(cases).annotations()
    assert found["plain"].candidates.all() and found["plain"].presences[0].tight_axes == ()
    assert found["full"].presences[0].tight_axes == (0, 1, 2)
    assert np.array_equal(found["full"].candidates[1], folder.truth > 0)


def test_exhaustive_boxes_on_slices_leave_other_slices_and_cases_unannotated(folder):
    cases = {"a": {"boxes": [BOX | {"k": 5}]}, "b": {}}
    assert "{k: marked}" in folder.manifest(cases, exhaustive_boxes=True).refusal()
    found = folder.manifest(cases, exhaustive_boxes={"k": "marked"}).annotations()
    assert np.array_equal(found["a"].candidates[1, ..., 5], folder.truth[..., 5] > 0)
    assert np.delete(found["a"].candidates, 5, -1).all() and found["b"].candidates.all()


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ({"boxes": [BOX | {"i": [20, 31]}]}, "mostly outside the image"),
        ({"points": [{"class": "liver", "i": 1, "j": 1}]}, "needs a k"),
        ({"image_labels": ["livr"]}, "Did you mean 'liver'"),
        ({"slices": [3]}, "no mask"),
        ({"slice_labels": {"k": {16: []}}}, "no slice 16"),
        ({"boxes": [BOX], "image_labels": ["tumour"]}, "1 is liver"),
    ],
)
def test_impossible_annotation_is_refused(folder, case, message):
    assert message in folder.manifest({"a": case}).refusal()


def test_a_dataset_without_background(folder):
    mask = folder.volume("a.nii", folder.truth)
    folder.manifest({"a": {"mask": mask}}, classes={"b": 1, "a": 0, "c": 2}, background=False, slices="all")
    assert folder.open().classes == Classes(("a", "b", "c"), (0, 1, 2), background=False)
    assert not folder.check().warnings


@pytest.mark.parametrize(("system", "sign"), [("RAS", 1), ("LPS", -1)])
def test_markups_land_on_the_same_voxels_in_either_system(folder, system, sign):
    point = {"label": "Tumour-2", "position": [sign * 19.2, sign * 2.3, 15.4]}
    unplaced = {"label": "tumour-3", "position": "", "positionStatus": "undefined"}
    roi = markups("ROI", system, center=[sign * 18.5, sign * 1.5, 16.25], size=[12, 12, 12])
    folder.text("F.mrk.json", markups("Fiducial", system, controlPoints=[point, unplaced]))
    folder.manifest({"a": {"markups": ["F.mrk.json", folder.text("liver_1.mrk.json", roi)]}})
    assert [(p.label, p.kind, p.region) for p in folder.annotations()["a"].presences] == [
        (2, Kind.POINT, Region.voxel((11, 12, 7))),
        (1, Kind.BOX, Region((6, 6, 4), (18, 18, 12))),
    ]
    folder.text("F.mrk.json", markups("Fiducial", system, controlPoints=[point | {"position": [sign * 31, 0, 9]}]))
    assert "outside the image" in folder.refusal()


def test_coco_boxes_match_a_png_mask_of_0_and_255(folder):
    mask = np.zeros((20, 30), np.uint8)
    mask[2:7, 10:25] = 255
    for name in "abcd":
        Image.fromarray(mask).save(folder.file(f"{name}.png"))
    coco = {
        "images": [{"id": 7, "file_name": "export\\b.png"}, {"id": 8, "file_name": "c.png"}],
        "categories": [{"id": 3, "name": "Cell"}],
        "annotations": [{"image_id": 7, "category_id": 3, "bbox": [10, 2.2, 15, 4.9]}],
    }
    cases = {name: {"image": f"{name}.png"} for name in "abcd"}
    cases["a"]["mask"] = "a.png"
    folder.manifest(cases, classes={"cell": 255}, tables={"coco": folder.text("c.json", coco)}, exhaustive_boxes=True)
    found = folder.annotations()
    assert np.array_equal(found["a"].candidates[1, ..., 0], mask.T > 0)
    assert np.array_equal(found["b"].candidates[1], found["a"].candidates[1])
    assert not found["c"].candidates[1].any() and found["d"].candidates.all()
