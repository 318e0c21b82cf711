from types import SimpleNamespace

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image

from monai_semiweak.active import open_pool, suggest
from monai_semiweak.annotations import Annotation
from monai_semiweak.cli import main
from monai_semiweak.data.dataset import Case, Classes
from monai_semiweak.data.formats import write_scan
from monai_semiweak.data.patches.preprocessing import Normalisation, Preprocessing
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

LOOKS = np.repeat([0, 1, 2], [6, 4, 2])  # of each slice: a square in one of three places
AFFINES = {"plain": np.eye(4), "flipped": np.diag([-1.0, 1, -1, 1]), "turned": np.eye(4)[:, [2, 0, 1, 3]]}


def case(name="a", done=(), affine=AFFINES["plain"]):
    voxels = np.random.default_rng(ord(name)).normal(0, 0.01, (1, 24, 24, len(LOOKS)))
    for index, look in enumerate(LOOKS):
        voxels[0, 8 * look : 8 * look + 8, :8, index] += 1
    labels = np.full(voxels.shape[1:], 2)
    labels[..., list(done)] = 0
    return Case(name, lambda: (Scan(voxels, affine), Annotation.from_labels(labels, 2)), name)


@pytest.mark.parametrize("affine", AFFINES.values(), ids=AFFINES)
def test_diversity_takes_each_look_once_the_commonest_first(affine):
    suggestions = suggest([case("a", affine=affine), case("b", affine=affine)], 3)
    assert [(one.axis, LOOKS[one.index]) for one in suggestions] == [(2, 0), (2, 1), (2, 2)]
    assert 1 == suggestions[0].score > suggestions[1].score > suggestions[2].score > 0


def test_a_look_that_is_annotated_anywhere_is_not_asked_for_again():
    assert [LOOKS[one.index] for one in suggest([case("a", done=[3]), case("b")], 2)] == [1, 2]


@pytest.mark.parametrize("strategy", ["diversity", "random"])
def test_every_open_slice_comes_once_and_no_other(strategy):
    suggestions = suggest([case(done=[0, 7])], 99, strategy=strategy)
    assert sorted(one.index for one in suggestions) == sorted(set(range(12)) - {0, 7})
    assert suggest([case(done=range(12))], 1, strategy=strategy) == []


@pytest.mark.parametrize("spacing", [None, 0.5, 2])
def test_uncertainty_goes_where_the_model_is_unsure(spacing):
    def probabilities(image):
        """Sure of everything but the rarest look, whose square the preprocessing has turned to the right."""
        unsure = (image[0] > 1) & (torch.arange(24) >= 16)
        return torch.stack([255 - 127 * unsure, 127 * unsure]).byte()

    preprocessing = Preprocessing((Normalisation(),), spacing=(spacing, None, None))
    plan = SimpleNamespace(preprocessing=preprocessing, classes=Classes(("background", "x"), (0, 1)))
    model = SimpleNamespace(plan=plan, preprocess=preprocessing, probabilities=probabilities)
    (best,) = suggest([case(affine=np.diag([1.0, 1, -1, 1]))], 1, model, strategy="uncertainty")
    assert LOOKS[best.index] == 2


def test_a_position_names_the_same_slice_whichever_way_the_file_counts():
    scan, annotation = case(affine=np.diag([-1.0, 1, 3, 1])).load()
    backwards = Scan(
        scan.voxels[..., ::-1].copy(), np.array([[-1.0, 0, 0, 0], [0, 1, 0, 0], [0, 0, -3, 33], [0, 0, 0, 1]])
    )
    for stored in scan, backwards:
        positions = [one.position for one in suggest([Case("a", lambda s=stored: (s, annotation), "a")], 3)]
        assert [LOOKS[round(float(position.split()[1]) / 3)] for position in positions] == [0, 1, 2]


def test_thick_slices_are_suggested_along_their_own_axis():
    assert suggest([case(affine=np.diag([1.0, 4, 1, 1]))], 1)[0].axis == 1
    assert suggest([case()], 1, axis=0)[0].axis == 0


@pytest.mark.parametrize(("strategy", "message"), [("entropy", "unknown strategy"), ("uncertainty", "needs a model")])
def test_a_strategy_that_cannot_run_is_refused(strategy, message):
    with pytest.raises(InputError, match=message):
        suggest([case()], 1, strategy=strategy)


def test_the_command_ranks_a_plain_folder_and_draws_it(tmp_path):
    for name in "ab":
        write_scan(case(name).load()[0], tmp_path / "scans" / f"{name}.nii.gz")
    command = ["suggest", str(tmp_path / "scans"), "--count", "3", "--sheet", str(tmp_path / "sheet.png")]
    result = CliRunner().invoke(main, command)
    header, *rows, _, _ = (line.split() for line in result.output.splitlines())
    assert header == ["Rank", "Case", "Axis", "Slice", "Worth", "Position"]
    assert [row[5:] for row in rows] == [["S", f"{row[3]}.0", "mm"] for row in rows]
    assert [(row[0], row[2], LOOKS[int(row[3])]) for row in rows] == [("1", "k", 0), ("2", "k", 1), ("3", "k", 2)]
    # The three tiles show the square further and further to the patient's right, which is on the left.
    tiles = np.array_split(np.asarray(Image.open(tmp_path / "sheet.png").convert("L"))[240], 3)
    assert [np.argmax([part.mean() for part in np.array_split(tile, 3)]) for tile in tiles] == [2, 1, 0]

    Image.new("L", (4, 4)).save(tmp_path / "sheet.png")
    assert "is not a contact sheet" in CliRunner().invoke(main, command).output


def test_a_bad_case_is_named():
    def load():
        raise InputError("its mask is damaged")

    with pytest.raises(InputError, match=r"^b: its mask"):
        suggest([case(), Case("b", load, "b")], 1)


def test_a_mask_in_a_plain_folder_is_no_scan(tmp_path):
    for name in ("a", "a_mask"):
        write_scan(case().load()[0], tmp_path / f"{name}.nii.gz")
    assert [one.name for one in open_pool(tmp_path).cases] == ["a"]
