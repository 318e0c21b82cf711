import json
from collections import Counter

import nibabel as nib
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

from monai_semiweak.annotations import Kind
from monai_semiweak.cli import main
from monai_semiweak.data.budgets import with_slice_budget
from monai_semiweak.data.layouts import open_dataset
from monai_semiweak.data.simulate import MIXED, Recipe, simulate
from monai_semiweak.data.simulate.folder import write_simulated
from monai_semiweak.data.simulate.recipe import assign
from monai_semiweak.errors import InputError


def write_dense(folder, count, shape):
    """Two balls a case, stored as 1 and 4. The last case is for validation, and one more image has no label."""
    rng, ending = np.random.default_rng(0), ".png" if len(shape) == 2 else ".nii.gz"
    for part in ("imagesTr", "labelsTr"):
        (folder / part).mkdir()
    for number in range(count + 2):
        labels = np.zeros(shape, np.uint8)
        for value in (1, 4):
            offsets = np.moveaxis(np.indices(shape), 0, -1) - rng.integers(3, np.array(shape) - 3)
            labels[np.linalg.norm(offsets, axis=-1) < 3.2] = value
        files = {f"imagesTr/c{number}_0000": labels * 40} | ({f"labelsTr/c{number}": labels} if number <= count else {})
        for name, voxels in files.items():
            if len(shape) == 2:
                Image.fromarray(voxels).save(folder / (name + ending))
            else:
                nib.save(nib.Nifti1Image(voxels, np.diag([1, 1, 1.2, 1])), folder / (name + ending))
    labels = {"background": 0, "a": 1, "b": 4}
    described = {"channel_names": {"0": "MR"}, "labels": labels, "validation": [f"c{count}"], "slices": "all"}
    (folder / "dataset.json").write_text(json.dumps(described))
    return folder


@pytest.fixture(scope="module")
def volumes(tmp_path_factory):
    return write_dense(tmp_path_factory.mktemp("volumes"), 4, (18, 16, 12))


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    return write_dense(tmp_path_factory.mktemp("tiles"), 16, (24, 20))


def annotations(dataset):
    return {case.name: case.load()[1] for case in dataset.cases + dataset.validation}


@pytest.mark.parametrize("data", ["volumes", "tiles"])
@pytest.mark.parametrize(
    "options",
    [
        {"slices": 4, "weak": ("scribble", *MIXED)},
        {"slices": 3, "weak": ("scribble", "box", "point", "image"), "in_3d": True},
        {"cases": 1, "weak": ("box", "point", "image"), "axis": 0},
        {"acr": 4, "strongest": "box", "weak": ("image",)},
        {"weak": ("box",), "in_3d": True},
    ],
)
def test_written_and_in_memory_annotation_are_the_same_and_true(data, options, request, tmp_path):
    source, recipe = request.getfixturevalue(data), Recipe(**options)
    write_simulated(source, tmp_path, recipe)
    dataset, reopened = open_dataset(source), open_dataset(tmp_path)
    dense, in_memory, written = map(annotations, (dataset, simulate(dataset, recipe), reopened))
    assert reopened.classes == dataset.classes and len(reopened.validation) == 1 and written.keys() == dense.keys()
    for name, annotation in in_memory.items():
        assert np.array_equal(annotation.candidates, written[name].candidates)
        assert np.array_equal(annotation.drawn, written[name].drawn)
        assert set(annotation.presences) == set(written[name].presences)
        assert (annotation.candidates >= dense[name].candidates).all()
        assert all((dense[name].index[p.region.key] == p.label).any() for p in annotation.presences)
    assert sum(bool(annotation.presences) for annotation in written.values()) >= 3


@pytest.mark.parametrize("seed", range(3))
def test_the_mix_is_even_and_nested(tiles, seed):
    cases = open_dataset(tiles).cases
    half, quarter = (assign(cases, Recipe(acr=acr, weak=MIXED, seed=seed)) for acr in (2, 4))
    half, quarter = ({name: own[0].kind for name, own in tasks.items() if own} for tasks in (half, quarter))
    assert Counter(half.values()) == {"mask": 8, "box": 2, "point": 2, "image": 2}
    assert Counter(quarter.values()) == {"mask": 4, "box": 3, "point": 3, "image": 3}
    assert all(half[name] == "mask" for name, kind in quarter.items() if kind == "mask")
    assert all(quarter[name] == kind for name, kind in half.items() if kind != "mask")


def test_slices_are_those_of_the_slice_budget(volumes):
    dataset = open_dataset(volumes)
    simulated, budget = simulate(dataset, Recipe(slices=5, seed=1)), with_slice_budget(dataset, 5, seed=1)
    for one, other in zip(annotations(simulated).values(), annotations(budget).values()):
        assert np.array_equal(one.index, other.index)
    boxed = simulate(dataset, Recipe(slices=5, seed=1, weak=["box"]))
    assert simulated.cases[0].signature != boxed.cases[0].signature


@pytest.mark.parametrize("in_3d", [False, True])
def test_boxes_lie_on_slices_unless_3d_is_asked_for(volumes, in_3d):
    annotation = simulate(open_dataset(volumes), Recipe(weak=["box"], in_3d=in_3d)).cases[0].load()[1]
    assert max(p.region.shape[2] for p in annotation.presences if p.kind is Kind.BOX) == (7 if in_3d else 1)
    assert Kind.MASK not in annotation.kinds


@pytest.mark.parametrize(
    "options", [{}, {"slices": 3, "acr": 2}, {"weak": ["boxs"]}, {"strongest": "box", "acr": 1, "weak": ["scribble"]}]
)
def test_unclear_recipes_are_refused(options):
    with pytest.raises(InputError):
        Recipe(**options)


def test_command_reports_and_never_overwrites(tiles, tmp_path):
    def run(*options):
        return CliRunner().invoke(main, ["simulate", str(tiles), "--out", str(tmp_path / "out"), *options])

    assert "Ask for 1 to 16" in run("--cases", "17").output and not (tmp_path / "out").exists()
    output = run("--cases", "4", "--weak", "boxes, points").output
    assert "16 of 17 training cases" in output and "masks on 4" in output and "points on 6" in output
    again = run("--cases", "2")
    assert again.exit_code == 1 and len(list((tmp_path / "out" / "labels").iterdir())) == 5
