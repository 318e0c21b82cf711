"""Which files make up which case."""

import itertools
from pathlib import Path

import pytest
from PIL import Image

from monai_semiweak.data.formats import find_scans, list_images, split_ending
from monai_semiweak.errors import InputError

LITTER = ("._a.nii.gz", ".DS_Store", "Thumbs.db", ".partial-a.nii.gz", "a.raw", "a.zraw", "dataset.json")


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


def found(path, channels):
    return {case: [split_ending(file)[0] for file in files] for case, files in find_scans(path, channels).items()}


def test_endings():
    assert split_ending(Path("x/a b.1.NII.gz")) == ("a b.1", ".nii.gz")
    assert split_ending(Path("a.seg.nrrd")) == ("a", ".seg.nrrd")
    assert split_ending(Path("1.2.840")) == ("1.2.840", "")


def test_litter_is_passed_over(tmp_path):
    touch(tmp_path, *LITTER, "a.mhd", "__MACOSX/._1.dcm", "ct.1/1.dcm")
    assert list_images(tmp_path) == [tmp_path / "a.mhd", tmp_path / "ct.1"]


@pytest.mark.parametrize("channels", [1, 4])
@pytest.mark.parametrize("stems", [["scan_0012", "IMG_2024", "BRATS_001"], [f"frame_{n:04}" for n in range(12)]])
def test_other_numbers_are_not_channels(tmp_path, stems, channels):
    touch(tmp_path, *(f"{stem}.nii.gz" for stem in stems))
    assert found(tmp_path, channels) == {stem: [stem] for stem in stems}


def test_numbered_files_that_hold_every_channel_are_cases(tmp_path):
    for name in ("IMG_0001.png", "IMG_0002.png", "a_0000.png"):
        Image.new("RGB", (2, 2)).save(tmp_path / name)
    assert list(found(tmp_path, 3)) == ["IMG_0001", "IMG_0002", "a"]


def test_channels_are_grouped_and_siblings_found(tmp_path):
    touch(tmp_path, "é.1_0001.nii", "é.1_0000.nii", "b_0000.nii")
    both = {"é.1": ["é.1_0000", "é.1_0001"]}
    assert found(tmp_path, 2) == found(tmp_path, 1) == {"b": ["b_0000"], **both}
    assert found(tmp_path / "é.1_0000.nii", 2) == found(tmp_path / "é.1_0001.nii", 2) == both


def test_a_gap_never_passes_for_a_whole_case(tmp_path):
    for n, numbers in enumerate(itertools.chain(*(itertools.combinations(range(5), size) for size in (2, 3, 4)))):
        folder = touch(tmp_path / str(n), *(f"a_{number:04}.nii" for number in numbers))
        whole = [stems for stems in found(folder, 3).values() if len(stems) == 3]
        assert whole == ([["a_0000", "a_0001", "a_0002"]] if numbers == (0, 1, 2) else [])


@pytest.mark.parametrize("names", [("a.nii", "a.nii.gz"), ("a.nii", "a_0000.nii"), ("a_0000.png", "a_0000.jpg")])
def test_two_files_cannot_claim_one_case(tmp_path, names):
    with pytest.raises(InputError, match="claim the case"):
        find_scans(touch(tmp_path, *names), 1)


def test_dicom_folders(tmp_path, monkeypatch):
    touch(tmp_path, "p.1/1.dcm", "p.1/2.dcm", "p.1/preview.jpg", "p.2/1.dcm", "q.nii")
    assert list(found(tmp_path, 1)) == ["p.1", "p.2", "q"]
    monkeypatch.chdir(tmp_path / "p.1")
    assert find_scans(Path(), 1) == {"p.1": (tmp_path / "p.1",)}


def test_nothing_to_find(tmp_path):
    with pytest.raises(InputError, match="holds no images"):
        find_scans(touch(tmp_path, *LITTER), 1)
    with pytest.raises(InputError, match="does not exist"):
        find_scans(tmp_path / "absent", 1)


def test_segmentations_and_contact_sheets_beside_scans_are_no_scans(tmp_path):
    touch(tmp_path, "a.nrrd", "contact_sheet.png", "suggestions.png")
    for name in "a.seg.nrrd", "Segmentation.seg.nrrd":
        (tmp_path / name).write_text("NRRD0004\nSegment0_Name:=liver\n\n")
    assert find_scans(tmp_path, 1) == {"a": (tmp_path / "a.nrrd",)}


def test_all_that_is_passed_over_is_named_but_litter(tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr("monai_semiweak.log.logger.warning", said.append)
    touch(tmp_path, *LITTER[:-1], "a.img", "a.hdr", "b.npy", "c.hdr", "more/d.nii", "ct/1.dcm", "ct/mask.png")
    assert list(find_scans(tmp_path, 1)) == ["a", "ct"] and list(find_scans(tmp_path / "ct", 1)) == ["ct"]
    assert [text.rpartition(": ")[2] for text in said] == ["b.npy, c.hdr, more/", "mask.png"]
