"""A file for each structure, folders of slices, and cines."""

import numpy as np
import pytest
from PIL import Image

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import read_scan, write_labels
from monai_semiweak.data.layouts import scans_in
from monai_semiweak.data.manifest import Manifest
from monai_semiweak.engine.evaluation import evaluate


@pytest.mark.parametrize(
    ("image", "structure"),
    [
        ("{case}/ct.nii", "{case}/segmentations/{name}.nii"),
        ("{case}/image.nii", "{case}/mask_{name}.nii"),
        ("{case}/ct.nii", "{case}/{name}.nii"),
        ("images/{case}.nii", "masks/{name}/{case}.nii"),
        ("images/{case}_0000.nii", "labels/{case}/{name}.nii"),
        ("{case}.nii", "{case}_{name}_mask.nii"),
    ],
)
def test_a_file_for_each_structure(folder, tmp_path, image, structure):
    for case, names in {"s1": ("liver", "left_tumour"), "s2": ("liver",)}.items():
        folder.volume(image.format(case=case))
        for value, name in enumerate(names, 1):
            folder.volume(structure.format(case=case, name=name), 255 * (folder.truth == value).astype(np.uint8))
    assert "nobody looked for it" in folder.draft("--slices", "all", "--classes", "liver,left tumour")
    whole, part = folder.annotations().values()
    assert "1 partly outlined (16 slices in all)" in folder.check().summary
    assert np.array_equal(whole.index, folder.truth)
    assert part.candidates[:, 11, 11, 7].tolist() == [True, False, True]
    for name in scans_in(folder.path, 1):
        folder.volume(f"../predicted/{name}.nii", folder.truth)
    dice = [score.dice for score in evaluate(tmp_path / "predicted", folder.path).scores]
    assert dice[:3] == [1, 1, 1] and np.isnan(dice[3])


def test_structures_that_overlap_or_lack_a_file_are_refused_until_that_is_settled(folder):
    folder.volume("a/ct.nii")
    files = {name: folder.volume(f"a/masks/{name}.nii", folder.truth // n) for n, name in ((1, "liver"), (2, "tumour"))}
    folder.draft("--slices", "all")
    assert "overlap" in folder.refusal()
    folder.draft("--update", "--priority", "tumour")
    assert np.array_equal(folder.annotations()["a_ct"].index, folder.truth)
    assert "no mask for tumour" in folder.manifest({"a": {"structures": {"liver": files["liver"]}}}).refusal()


def test_structures_that_are_not_among_the_classes_are_left_out_for_good(folder):
    for name, voxels in {"ct": None, "masks/liver": folder.truth.clip(0, 1), "masks/body": folder.truth + 1}.items():
        folder.volume(f"a/{name}.nii", voxels)
    assert "not among the classes: body" in folder.draft("--slices", "all", "--classes", "liver")
    assert "no new files" in folder.draft("--update") and not folder.check().warnings
    assert np.array_equal(folder.annotations()["a_ct"].index, folder.truth.clip(0, 1))


def test_a_structure_s_file_may_come_later(folder):
    for case in "ab":
        folder.volume(f"{case}/ct.nii")
    folder.volume("a/masks/liver.nii", (folder.truth == 1).astype(np.uint8))
    for name, value in ("b/masks/tumour", 2), ("a/masks/cyst", 9), ("b/masks/liver", 1):
        folder.volume(f"{name}.nii", (folder.truth == value).astype(np.uint8))
        folder.draft("--update", "--slices", "all")
    cases = Manifest.load(folder.path / "manifest.yaml").cases
    assert [entry.not_annotated for entry in cases.values()] == [["tumour"], ["cyst"]]


def test_two_raters_are_not_two_structures(folder):
    for name in ("a.nii", "a_rater1_mask.nii", "a_rater2_mask.nii"):
        folder.volume(name, folder.truth.clip(0, 1))
    assert "claim the same case" in folder.draft()


def write_slices(folder, image, mask, masked=range(16)):
    for case in ("case01", "case02"):
        for k in range(16):
            pixels = (folder.image[..., k].T + 60).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder.file(image.format(case=case, k=k + 1)))
            if k in masked:
                labels = folder.truth[..., k].T.astype(np.uint8)
                Image.fromarray(labels).save(folder.file(mask.format(case=case, k=k + 1)))


SLICES = [
    ("images/{case}/slice_{k:03}.png", "masks/{case}/slice_{k:03}.png"),
    ("{case}/images/{k}.png", "{case}/labels/{k}.png"),
    ("images/{case}_slice{k:02}.png", "masks/{case}_slice{k:02}.png"),
    ("{case}/{case}_{k}.tif", "{case}/{case}_{k}_mask.tif"),
]


@pytest.mark.parametrize(("image", "mask"), SLICES)
def test_slices_share_a_patient_and_with_a_spacing_a_volume(folder, tmp_path, image, mask):
    write_slices(folder, image, mask, masked=(1, 7))
    folder.draft()
    patients = [case.patient for case in folder.open().cases]
    assert patients == ["case01"] * 16 + ["case02"] * 16

    folder.file("manifest.yaml").unlink()
    folder.draft("--spacing", "0.5,0.5,2", "--slices", "all")
    folder.draft("--update")
    assert [case.name for case in folder.open().cases] == list(scans_in(folder.path, 1)) == ["case01", "case02"]
    scan, annotation = folder.open().cases[0].load()
    assert scan.spacing.tolist() == [0.5, 0.5, 2] and not folder.open().unused
    assert np.array_equal(annotation.index, folder.painted(1, 7, elsewhere=3))
    for name in ("case01", "case02"):
        write_labels(folder.truth, scan, tmp_path / "predicted" / name, folder.open().classes)
    assert evaluate(tmp_path / "predicted", folder.path).mean_dice == 1


def test_numbered_pictures_of_different_people_stay_apart(folder):
    write_slices(folder, "train/images/{case}{k:02}.png", "train/masks/{case}{k:02}.png", masked=(7,))
    folder.draft()
    assert len({case.patient for case in folder.open().cases}) == 32


@pytest.fixture
def cine(folder):
    folder.frames = np.stack([folder.image + 10 * n for n in range(4)], -1)
    return folder


def frames_in(folder):
    loaded = {case.name: (case.patient, *case.load()) for case in folder.open().cases}
    shift = {name: round(float((scan.voxels[0] - folder.image).mean()) / 10) for name, (_, scan, _) in loaded.items()}
    return {name: (patient, shift[name], found.drawn.all()) for name, (patient, _, found) in loaded.items()}


def test_the_annotated_frames_of_a_4d_mask_are_cases(cine, tmp_path):
    cine.volume("A1_sa.nii", cine.frames), cine.volume("B2_sa.nii", cine.frames)
    cine.volume("A1_sa_gt.nii", np.stack([cine.truth * (n % 2) for n in range(4)], -1))
    cine.draft("--slices", "all")
    cine.draft("--update")
    assert frames_in(cine) == {
        "A1_sa_frame01": ("A1_sa", 1, True),
        "A1_sa_frame03": ("A1_sa", 3, True),
        "B2_sa_frame00": ("B2_sa", 0, False),
        "B2_sa_frame02": ("B2_sa", 2, False),
    }
    assert list(scans_in(cine.path, 1)) == ["A1_sa", "B2_sa"]
    cine.volume("../predicted/A1_sa.nii", np.stack([cine.truth * (n == 1) for n in range(4)], -1))
    cine.volume("../truth/A1_sa.nii", np.stack([cine.truth * (n % 2) for n in range(4)], -1))
    for truth in (cine.path, tmp_path / "truth"):
        assert [score.dice for score in evaluate(tmp_path / "predicted", truth).scores] == [1, 1, 0, 0]


def test_a_mask_that_names_its_frame(cine):
    cine.volume("p1/p1_4d.nii", cine.frames), cine.volume("p1/p1_frame02_gt.nii", cine.truth)
    assert "--first-frame" in cine.draft("--slices", "all")
    cine.draft("--slices", "all", "--first-frame", "1")
    assert frames_in(cine) == {"p1_4d_frame02": ("p1_4d", 1, True)}


def test_acdc_as_it_is_downloaded(cine):
    cine.volume("patient001/patient001_4d.nii", cine.frames), cine.text("patient001/Info.cfg", "ED: 1")
    cine.volume("patient001/patient001_frame01.nii"), cine.volume("patient001/patient001_frame01_gt.nii", cine.truth)
    cine.draft("--slices", "all")
    found = frames_in(cine)
    assert found["patient001_frame01"] == ("patient001", 0, True)
    assert {patient for patient, _, _ in found.values()} == {"patient001"}


def test_channels_along_the_fourth_axis_stay_channels(cine):
    cine.volume("a.nii", cine.frames), cine.volume("a_mask.nii", cine.truth)
    cine.draft("--slices", "all")
    assert len(cine.open().channels) == 4


@pytest.mark.parametrize("classes", ["polyp", "polyp=255", None])
def test_binary_masks_of_1_and_of_255_show_one_structure(folder, classes):
    truth = folder.truth[..., 5].clip(0, 1).astype(np.uint8)
    for name, mask in {"a": truth, "b": 255 * truth, "c": truth > 0, "d": 255 * truth}.items():
        Image.fromarray(90 * truth + np.arange(24, dtype=np.uint8)).save(folder.file(f"{name}.png"))
        Image.fromarray(mask).save(folder.file(f"{name}_mask.png"))
        if name == "c":
            folder.draft(*(("--classes", classes) if classes else ()))
    folder.draft("--update", *(() if classes else ("--classes", "polyp")))
    assert folder.open().classes.names == ("background", "polyp")
    assert [np.array_equal(one.index[..., 0].T, truth) for one in folder.annotations().values()] == [True] * 4


def test_255_on_whole_slices_stays_unannotated_beside_binary_masks(folder):
    for name, mask in {"a": folder.truth.clip(0, 1), "b": folder.painted(0, elsewhere=255)}.items():
        folder.volume(f"{name}.nii"), folder.volume(f"{name}_mask.nii", mask)
    folder.draft("--classes", "liver", "--slices", "all")
    assert folder.annotations()["b"].drawn.any((0, 1)).tolist() == [True] + [False] * 15


@pytest.mark.parametrize(("image", "mask"), [("a.jpg", "a.png"), ("a.png", "a_ROI.png"), ("a.tif", "a manual1.gif")])
def test_a_mask_that_is_not_called_one_is_known_by_its_values(folder, image, mask):
    truth = folder.truth[..., 5].clip(0, 1).astype(np.uint8)
    picture = Image.fromarray(90 * truth + np.arange(24, dtype=np.uint8))
    picture.save(folder.file(image)), picture.save(folder.file(mask))
    assert "with a label. For" not in folder.draft("--out", folder.path.parent / "copies.yaml")
    Image.fromarray(255 * truth).save(folder.file(mask))
    folder.draft()
    assert np.array_equal(folder.annotations()["a"].index[..., 0].T, truth)
    assert "no new files" in folder.draft("--update") and list(scans_in(folder.path, 1)) == ["a"]


def test_boxes_alone_need_no_editor(folder):
    Image.fromarray(np.arange(576).reshape(24, 24).astype(np.uint8)).save(folder.file("a.png"))
    box = {"image_id": 1, "category_id": 1, "bbox": [2, 3, 4, 5]}
    listed = {"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "polyp"}]}
    folder.text("boxes.json", listed | {"annotations": [box]})
    assert "COCO's annotation in boxes.json" in folder.draft()
    assert "--update --boxes all" in folder.refusal()
    folder.draft("--update", "--boxes", "all")
    assert folder.check() and folder.annotations()["a"].candidates[1].sum() == 20


def test_a_prediction_that_is_named_as_a_mask_is_said_to_be_unused(folder):
    scan = read_scan([folder.file(folder.volume("a.nii"))])
    write_labels(folder.truth.clip(0, 1), scan, folder.file("a_mask"), Classes(("background", "liver"), (0, 1)))
    said = "a model wrote them and nobody has changed them: a_mask.nii"
    assert said in folder.draft("--slices", "painted") and said in folder.refusal()
