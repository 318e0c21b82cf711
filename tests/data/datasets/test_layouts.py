import numpy as np
import pytest

from monai_semiweak.annotations import Kind
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.layouts import scans_in
from monai_semiweak.data.manifest.assemble import patient_of
from monai_semiweak.engine.evaluation import evaluate
from monai_semiweak.errors import InputError


def test_nnunet_with_unlabelled_images_litter_and_a_test_split(folder):
    folder.nnunet({"a.1 é": folder.truth, "b": None})
    for litter in ("imagesTr/._b_0000.nii.gz", "labelsTr/.DS_Store", "labelsTr/Thumbs.db", "imagesTs/c_0000.nii.gz"):
        folder.text(litter, "not an image")
    found = folder.annotations()
    assert list(found) == ["a.1 é", "b"]
    assert np.array_equal(found["a.1 é"].index, folder.truth)
    assert found["b"].kinds == {Kind.UNLABELLED}


@pytest.mark.parametrize("values", [[255], [-1], [3], [3, 255]])
def test_every_unannotated_value_gives_the_same_result(folder, values):
    labels = folder.painted(6, elsewhere=values[0])
    labels[..., 0] = values[-1]
    folder.nnunet({"a": labels}, unannotated=values if len(values) > 1 else values[0])
    assert np.array_equal(folder.annotations()["a"].index, folder.painted(6, elsewhere=3))


def test_the_ignore_label(folder):
    labels = {"background": 0, "ignore": 7.0, "tumour": 2, "liver": [1]}
    folder.nnunet({"a": folder.painted(6, elsewhere=7)}, labels=labels)
    assert folder.open().classes.names == ("background", "liver", "tumour")
    assert np.array_equal(folder.annotations()["a"].index, folder.painted(6, elsewhere=3))


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"labels": {"background": 0, "whole": [1, "x"]}}, "labels > whole > item 2"),
        ({"Slices": "all"}, "Did you mean 'slices'"),
        ({"ignore": 255}, "Did you mean 'unannotated'"),
        ({"cases": {"aa": {"patient": "p"}}}, "Did you mean 'a'"),
        ({"validation": ["z"]}, "no case 'z'"),
        ({"channel_names": {}}, "names no channels"),
        ({"labels": {"background": 0, "liver": 1}}, "undeclared label value(s) 2"),
    ],
)
def test_a_wrong_dataset_json_is_refused(folder, extra, message):
    assert message in folder.nnunet({"a": folder.truth}, **extra).refusal()


def test_decathlon_channels_in_one_file_equal_a_file_each(folder):
    channels = [folder.image, -folder.image]
    for name in ("a", "unlabelled", "left_out"):
        folder.volume(f"imagesTr/{name}.nii.gz", np.stack(channels, -1))
    for number, channel in enumerate(channels):
        folder.volume(f"imagesTr/b_000{number}.nii.gz", channel)
    for name in ("a", "b", "left_out"):
        folder.volume(f"labelsTr/{name}.nii.gz", folder.truth)
    description = {
        "modality": {"1": "T2", "0": "T1"},
        "labels": {"0": "background", "1": "liver", "2": "tumour"},
        "training": [{"image": f"./imagesTr/{n}.nii.gz", "label": f"./labelsTr/{n}.nii.gz"} for n in "ab"],
        "test": ["./imagesTs/absent.nii.gz"],
    }
    folder.text("dataset.json", description)
    dataset = folder.open()
    assert (dataset.channels, [case.name for case in dataset.cases]) == (("T1", "T2"), ["a", "b", "unlabelled"])
    for case in dataset.cases[:2]:
        scan, annotation = case.load()
        assert np.array_equal(scan.voxels, channels) and np.array_equal(annotation.index, folder.truth)


@pytest.mark.parametrize(
    ("case", "endings", "enhancing"),
    [
        ("HGG/Brats18_1_1", ("_flair", "_t1ce", "_seg"), 4),
        ("BraTS2021_00001", ("_flair", "_t1ce", "_seg"), 3),
        ("BraTS-GLI-00001-000", ("-t2f", "-t1c", "-seg"), 3),
    ],
)
def test_brats(folder, case, endings, enhancing):
    labels = np.where(folder.truth == 2, enhancing, folder.truth).astype(np.uint8)
    for ending, voxels in zip(endings, (folder.image, -folder.image, labels)):
        folder.volume(f"{case}/{case.split('/')[-1]}{ending}.nii.gz", voxels)
    dataset = folder.open()
    scan, annotation = dataset.cases[0].load()
    assert (dataset.channels, dataset.classes.values) == (("FLAIR", "T1c"), (0, 1, 2, enhancing))
    assert np.array_equal(scan.voxels[1], -folder.image)
    assert np.array_equal(annotation.index == 3, folder.truth == 2)
    folder.volume(f"{case}9/{case.split('/')[-1]}9{endings[0]}.nii.gz")
    assert "lacks T1c" in folder.refusal()


def test_a_plain_folder_names_the_draft_command(folder):
    folder.volume("a.nii")
    assert "semiweak draft" in folder.refusal()


@pytest.mark.parametrize(
    ("name", "patient"),
    [
        ("patient001_frame12", "patient001"),
        ("sub-01_ses-02", "sub-01"),
        ("site2_subject07_t0", "site2_subject07"),
        ("BraTS-GLI-00005-001", "BraTS-GLI-00005"),
        ("hippocampus_001", "hippocampus_001"),
        ("case01_slice03", "case01"),
        ("vol_a_slice_000", "vol_a"),
        ("hepat1_2", "hepat1_2"),
    ],
)
def test_patients_from_names(name, patient):
    assert patient_of(name) == patient


def test_the_signature_follows_files_and_settings(folder):
    def signature():
        return folder.open().cases[0].signature

    folder.nnunet({"a": folder.truth})
    first = signature()
    assert signature() == first
    folder.volume("labelsTr/a.nii.gz", folder.truth // 2)
    second = signature()
    folder.nnunet({}, slices=[5])
    assert len({first, second, signature()}) == 3


def test_nnunet_paths_in_dataset_json(folder):
    case = {"images": [folder.volume("elsewhere/x.nii")], "label": folder.volume("elsewhere/y.nii", folder.truth)}
    assert np.array_equal(folder.nnunet({}, dataset={"a": case}).annotations()["a"].index, folder.truth)


def test_a_label_that_lost_its_origin_is_never_shifted_in_silence(folder, tmp_path):
    folder.nnunet({"a": folder.truth}, slices="all").volume("../predicted/a.nii", folder.truth)
    folder.affine = np.diag([-1, 1, 1.5, 1]) + np.outer([28, -9, 2, 0], [0, 0, 0, 1])
    truth = folder.file(folder.volume("labelsTr/a.nii.gz", folder.truth))
    assert np.array_equal(folder.annotations()["a"].index, folder.truth)
    assert "paired voxel by voxel: a." in folder.check().warnings[0]
    result = evaluate(tmp_path / "predicted", truth.parent)
    assert (result.mean_dice, result.by_index) == (1, ["a"])

    folder.file("dataset.json").unlink()
    with pytest.raises(InputError, match="alignment"):
        evaluate(tmp_path / "predicted", truth.parent)
    assert evaluate(tmp_path / "predicted", truth.parent, alignment="index").mean_dice == 1
    folder.draft("--slices", "all")
    assert "lies elsewhere" in folder.refusal()
    folder.draft("--update", "--alignment", "position")
    assert np.array_equal(folder.annotations()["a"].index[2:, 1:, :-2], folder.truth[:-2, :-1, 2:])


def test_nested_regions_train_as_classes_and_are_scored_as_regions(folder, tmp_path):
    truth = np.array([0, 2, 1], np.int16)[folder.truth]
    truth[11:13, 11:13, 7:9] = 3
    labels = {"background": 0, "whole": [1, 2, 3], "core": [1, 3], "enhancing": 3}
    folder.nnunet({"a": truth}, labels=labels, regions_class_order=[2, 1, 3])
    assert folder.open().classes.names == ("background", "rest of core", "rest of whole", "enhancing")
    assert np.array_equal(folder.annotations()["a"].index, truth)
    folder.volume("../predicted/a.nii", np.where(truth == 1, 2, truth))
    folder.draft("--slices", "all")
    for dataset in (folder.path / "dataset.json", folder.path):
        scores = evaluate(tmp_path / "predicted", dataset).scores
        assert [(s.name, s.dice, s.hd95_mm == 0) for s in scores] == [
            ("whole", 1, True),
            ("core", pytest.approx(2 * 8 / (64 + 8)), False),
            ("enhancing", 1, True),
        ]


@pytest.mark.parametrize(
    ("case", "last", "names"),
    [
        ("BraTS-GLI-0000{}-100", 3, ("necrosis", "edema", "enhancing", "resection_cavity")),
        ("BraTS-MET-0000{}-000", 4, ("necrosis", "edema", "enhancing", "resection_cavity")),
        ("BraTS-PED-0000{}-000", 3, ("enhancing", "non_enhancing", "cyst", "edema")),
    ],
)
def test_brats_of_2024(folder, case, last, names):
    for number, value in enumerate((3, 3, 3, 3, 3, last)):
        name = case.format(number)
        folder.volume(f"{name}/{name}-t1c.nii")
        folder.volume(f"{name}/{name}-seg.nii", np.array([0, 2, value], np.uint8)[folder.truth])
    assert folder.open().classes == Classes(("background", *names), (0, 1, 2, 3, 4))
    folder.check()


def test_phases_visits_and_sides_are_one_patient():
    assert {patient_of(f"P01{end}") for end in ("_ED", "-es", " end systole", "_ED_sax", "_visit2", "_left")} == {"P01"}
    assert patient_of("Smith_John_post") == "Smith_John"
    assert all(patient_of(name) == name for name in ("lung_left_001", "study1_pre_7", "01_edema", "ED", "3_prep"))


def test_the_training_scans_of_nnu_nets_layout_can_be_segmented(folder):
    folder.nnunet({"a": folder.truth, "b": None}).volume("imagesTs/c_0000.nii.gz")
    assert scans_in(folder.path, 1) == {name: (folder.path / f"imagesTr/{name}_0000.nii.gz",) for name in "ab"}
