"""The readers of RETOUCH and OpenOrganelle, and OCT flattening. All files are generated: none is a real download."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser
from monai.data import MetaTensor
from monai.transforms import Compose, LoadImaged

from monai_semiweak.annotations import Annotation
from monai_semiweak.bundle import train
from monai_semiweak.data.layouts import open_dataset, parts_of, scans_in
from monai_semiweak.data.patches.preprocessing import Normalisation, Preprocessing
from monai_semiweak.data.phantoms import Retina, draw_retina
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError


def test_retouch_has_three_vendors_and_leaves_the_test_set_out(retouch, retinas):
    vendors = parts_of(retouch)
    assert [(name, len(open_dataset(folder).cases)) for name, folder in vendors.items()] == [
        ("spectralis", 12),
        ("cirrus", 1),
        ("topcon", 1),
    ]
    dataset = open_dataset(retouch)
    assert dataset.classes.names == ("background", "IRF", "SRF", "PED") and len(dataset.cases) == 14
    scan, annotation = open_dataset(vendors["cirrus"]).cases[0].load()
    assert np.array_equal(scan.voxels[0], retinas[12][0]) and np.array_equal(annotation.index, retinas[12][1])
    assert list(scans_in(retouch / "RETOUCH-TestSet-Cirrus", 1)) == ["TEST001"]


def test_a_retouch_volume_without_its_reference_is_an_error(retouch, tmp_path):
    shutil.copytree(parts_of(retouch)["cirrus"], tmp_path / "copy", ignore=shutil.ignore_patterns("reference.*"))
    with pytest.raises(InputError, match="reference.mhd"):
        open_dataset(tmp_path / "copy").cases[0].load()


@pytest.mark.parametrize(
    ("cell", "count", "differences"),
    [("hela-2", 11, {}), ("macrophage-2", 8, {3: "other", 4: "other", 20: "other"})],
)
def test_openorganelle_crops_line_up_with_the_image_and_merge_classes(openorganelle, cell, count, differences):
    expected = {1: "extracellular space", 3: "mitochondria", 4: "mitochondria", 6: "other", 12: "lysosome"}
    expected |= {20: "nuclear envelope", 28: "nucleus", 35: "cytosol"} | differences
    dataset = open_dataset(parts_of(openorganelle)[cell])
    assert len(dataset.classes.foreground) == count and len(dataset.cases) == 5
    for case in dataset.cases:
        scan, annotation = case.load()
        assert scan.shape == (16, 12, 6)
        named = np.array(dataset.classes.names)[annotation.index]
        assert np.array_equal(named, np.vectorize(expected.get)(scan.voxels[0] // 100))


def test_openorganelle_unknown_voxels_stay_unannotated_and_missing_blocks_are_errors(write_cell, tmp_path):
    pytest.importorskip("tensorstore")
    cell = write_cell(tmp_path / "jrc_hela-3.n5", values=(0, 1, 2**64 - 3))
    dataset = open_dataset(cell)
    scan, annotation = dataset.cases[0].load()
    assert len(dataset.classes.foreground) == 10
    assert np.array_equal(annotation.index < len(dataset.classes), scan.voxels[0] == 100)
    (cell / "volumes/raw/s0/0/0/0").unlink()
    with pytest.raises(InputError, match="volumes/raw/s0"):
        dataset.cases[0].load()


def test_several_cells_are_not_mixed(openorganelle):
    with pytest.raises(InputError, match="hela-2, macrophage-2"):
        open_dataset(openorganelle)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_flattening_levels_the_retina_and_is_undone(order):
    image, labels, edge = draw_retina(Retina(shape=(96, 128, 3), tilt=0.2), np.random.default_rng(0))
    below = (np.arange(128)[:, None] > edge[:, None]).astype(int)
    labels, below = labels.transpose(order), below.transpose(order)
    scan = Scan(image[0].transpose(order)[None], np.diag([-1.0, -1, 1, 1])[:, [*order, 3]])
    flat, grid = Preprocessing((Normalisation(),), flatten_axis=order.index(1))(scan)

    def depth_of_edge(grid):
        return (grid.annotation(Annotation.from_labels(below, 2)).index == 0).argmax(1)

    assert np.ptp(depth_of_edge(grid)) <= 6 < 20 < np.ptp(depth_of_edge(Preprocessing((Normalisation(),))(scan)[1]))
    moved = grid.annotation(Annotation.from_labels(labels, 4)).index.copy()
    assert (moved == 4).sum() == moved.size - labels.size > 0
    assert flat[0][torch.from_numpy(moved == 2)].mean() < -0.3  # fluid is dark, so the image moved with its labels
    assert np.array_equal(grid.labels(torch.from_numpy(np.stack([moved == n for n in range(4)])).byte()), labels)


def test_the_oct_preset_flattens_and_keeps_the_retina_level(retouch, tmp_path):
    plain, flattened = (
        train(parts_of(retouch)["cirrus"], tmp_path / str(preset), preset=preset, plan_only=True).plan
        for preset in (None, "oct")
    )
    assert flattened.preprocessing == replace(plain.preprocessing, flatten_axis=1)
    assert flattened.sampling.geometry.rotation <= 5 and flattened.network == plain.network


def test_our_transforms_behind_the_itk_reader(retouch, retinas):
    pytest.importorskip("itk")
    parser = ConfigParser()
    parser.read_config(Path(__file__).parents[2] / "transforms" / "oct.yaml")
    parser.update({"preprocessing::transforms::0::reader": "ITKReader", "resized": [-1, -1, -1]})
    case = parts_of(retouch)["cirrus"] / "TRAIN001"
    preprocessing = parser.get_parsed_content("preprocessing")
    assert isinstance(preprocessing, Compose) and isinstance(preprocessing.transforms[0], LoadImaged)
    sample = preprocessing({"image": case / "oct.mhd", "label": case / "reference.mhd"})
    assert sample["image"].shape == sample["label"].shape and sample["image"].shape[2] > 48
    np.testing.assert_allclose(sample["image"].pixdim, (0.011, 0.004, 0.12), rtol=1e-5)
    sample["pred"] = MetaTensor(torch.cat([sample["label"].as_tensor() == n for n in range(4)]).float())
    assert np.array_equal(parser.get_parsed_content("postprocessing")(sample)["pred"][0], retinas[12][1])


def test_openorganelle_as_its_publisher_describes_it(tmp_path, write_cell):
    pytest.importorskip("tensorstore")
    volumes = write_cell(tmp_path / "jrc_hela-2.n5") / "volumes"
    scan, annotation = open_dataset(tmp_path).cases[1].load()
    (volumes / "groundtruth").rename(volumes / "labels")
    (volumes / "raw" / "s0").rename(volumes / "s0").replace(volumes / "raw")
    moved = open_dataset(tmp_path).cases[1].load()
    assert np.array_equal(moved[0].voxels, scan.voxels) and np.array_equal(moved[1].index, annotation.index)
