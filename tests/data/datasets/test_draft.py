import numpy as np
import pytest
from click.testing import CliRunner

from monai_semiweak.cli import main


def draft(folder):
    return CliRunner().invoke(main, ["draft", str(folder.path), "--slices", "all"])


@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("images/{}.nii", "labels/{}.nii"),
        ("{}.nii", "{}_mask.nii"),
        ("{}/imaging.nii", "{}/segmentation.nii"),
        ("imagesTr/{}_0000.nii", "labelsTr/{}.nii"),
        ("volume-{}.nii", "segmentation-{}.nii"),
    ],
)
def test_labels_find_their_images(folder, image, label):
    for name in "123":
        folder.volume(image.format(name))
    folder.volume(label.format(1), folder.truth * 2)
    folder.volume(label.format(3), folder.truth // 2 * 2)
    folder.volume("test/9.nii")
    assert "Found 3 images, 2 with a label" in draft(folder).output
    first, second, third = folder.annotations().values()
    assert folder.open().classes.values == (0, 2, 4)
    assert np.array_equal(first.index, folder.truth) and np.array_equal(third.index, folder.truth // 2)
    assert second.candidates.all()


def test_numbers_that_count_cases_are_not_channels(folder):
    for number in range(2):
        folder.volume(f"images/cell_000{number}.nii")
    folder.volume("labels/cell_0001.nii", folder.truth)
    draft(folder)
    assert list(folder.annotations()) == ["cell_0000", "cell_0001"]


def test_a_draft_overwrites_nothing(folder):
    folder.volume("a.nii")
    folder.text("manifest.yaml", "mine")
    assert "exists already" in draft(folder).output
    assert folder.file("manifest.yaml").read_text() == "mine"


def test_what_does_not_pair_is_refused(folder):
    for name in ("images/a.nii", "images/a.nii.gz", "labels/b.nii"):
        folder.volume(name, folder.truth)
    result = draft(folder)
    assert result.exit_code and "b.nii has no image" in result.output and "claim the same case" in result.output
    assert not folder.file("manifest.yaml").exists()


def test_a_known_layout_keeps_its_meaning(folder):
    folder.nnunet({"a": folder.painted(7, elsewhere=9)}, labels={"background": 0, "x": 1, "y": 2, "ignore": 9})
    draft(folder)
    folder.file("dataset.json").unlink()
    assert np.array_equal(folder.annotations()["a"].index, folder.painted(7, elsewhere=3))


def test_a_segmentation_joins_the_one_image_beside_it_and_255_is_unannotated(folder):
    for name in "ab":
        folder.volume(f"{name}/ct.nii")
    folder.volume("a/Segmentation.nii", folder.painted(7, elsewhere=255))
    assert "Took [255]" in draft(folder).output
    assert np.array_equal(folder.annotations()["a_ct"].index, folder.painted(7, elsewhere=3))


def test_a_case_is_not_named_by_its_number_alone(folder):
    for name in "scan7.nii", "images/8.nii":
        folder.volume(name)
    draft(folder)
    assert {case.name for case in folder.open().cases} == {"scan7", "8"}
