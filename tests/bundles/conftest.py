"""Tiny generated downloads, in the layouts that RETOUCH, OpenOrganelle and BraTS are published in."""

import gzip
import json
import struct

import nibabel as nib
import numpy as np
import pytest

from monai_semiweak.data.phantoms import Retina, draw_retina


@pytest.fixture
def no_reports(monkeypatch):
    """Drawing a run's report takes longer than these runs do."""
    monkeypatch.setattr("monai_semiweak.engine.training.report.write_report", lambda *arguments, **options: None)


def write_mhd(path, voxels):
    kind = {"uint8": "MET_UCHAR", "uint16": "MET_USHORT"}[voxels.dtype.name]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".raw").write_bytes(voxels.tobytes("F"))
    path.write_text(
        "ObjectType = Image\nNDims = 3\nBinaryData = True\nBinaryDataByteOrderMSB = False\n"
        f"ElementSpacing = 0.011 0.004 0.12\nDimSize = {' '.join(map(str, voxels.shape))}\n"
        f"ElementType = {kind}\nElementDataFile = {path.stem}.raw\n"
    )


@pytest.fixture(scope="session")
def retinas():
    drawn = (draw_retina(Retina(shape=(32, 48, 6), shadows=0), np.random.default_rng(seed)) for seed in range(14))
    return [(image[0].astype(np.uint8), labels.astype(np.uint8)) for image, labels, _ in drawn]


@pytest.fixture(scope="session")
def retouch(tmp_path_factory, retinas):
    """Twelve Spectralis volumes from TRAIN025 on, one of each other vendor, and one of the test set."""
    root = tmp_path_factory.mktemp("retouch")
    places = [f"TrainingSpectralis/RETOUCH-TrainingSet-Spectralis/TRAIN{25 + n:03}" for n in range(12)]
    places += ["RETOUCH-TrainingSet-Cirrus/TRAIN001", "RETOUCH-TrainingSet-Topcon/TRAIN049"]
    for place, (image, labels) in zip(places, retinas):
        write_mhd(root / place / "oct.mhd", image * np.uint16(257) if "Spectralis" in place else image)
        write_mhd(root / place / "reference.mhd", labels)
    write_mhd(root / "RETOUCH-TestSet-Cirrus/TEST001/oct.mhd", retinas[0][0])
    return root


def write_n5(folder, voxels, block=16, **attributes):
    """By the N5 specification, and not with the library that reads it: gzipped big-endian blocks, x fastest."""
    for index in np.ndindex(*(-(-size // block) for size in voxels.shape)):
        part = voxels[tuple(slice(n * block, (n + 1) * block) for n in index)]
        file = folder.joinpath(*map(str, index))
        file.parent.mkdir(parents=True, exist_ok=True)
        data = gzip.compress(part.astype(part.dtype.newbyteorder(">")).tobytes("F"))
        file.write_bytes(struct.pack(">HH3I", 0, 3, *part.shape) + data)
    described = {"dimensions": voxels.shape, "blockSize": [block] * 3, "dataType": voxels.dtype.name}
    described["compression"] = {"type": "gzip", "useZlib": False, "level": -1}
    (folder / "attributes.json").write_text(json.dumps(described | attributes))


@pytest.fixture(scope="session")
def write_cell():
    """Each voxel of the image is 100 times its published label, so that any misalignment shows."""

    def write(container, values=(1, 3, 4, 6, 20, 28, 35, 12)):
        rng = np.random.default_rng(0)
        labels = rng.choice(np.array(values, np.uint64), (16, 6, 12)).repeat(4, 0).repeat(4, 1)
        write_n5(container / "volumes/raw/s0", (labels * 100).astype(np.uint16))
        for number in range(5):
            x, y, z = 11 * number, 1 + number, number
            fine = labels[x : x + 16, y : y + 12, z : z + 6].repeat(2, 0).repeat(2, 1).repeat(2, 2)
            crop = container / f"volumes/groundtruth/0003/crop{number + 1}/labels/all"
            write_n5(crop, fine, offset=[4 * x, 4 * y, 4 * z], resolution=[2, 2, 2])
        return container

    return write


@pytest.fixture(scope="session")
def openorganelle(tmp_path_factory, write_cell):
    pytest.importorskip("tensorstore")
    root = tmp_path_factory.mktemp("heinrich-2021a")
    for cell in ("jrc_hela-2", "jrc_macrophage-2"):
        write_cell(root / cell / f"{cell}.n5")
    return root


@pytest.fixture(scope="session")
def brats(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("brats"), np.random.default_rng(0)
    for number in range(8):
        labels = np.zeros((16, 16, 8), np.uint8)
        labels[2:6, 4:12], labels[6:10, 4:12], labels[10:14, 4:12] = 1, 2, 4
        case = root / f"BraTS20_Training_{number:03}"
        case.mkdir()
        files = {name: (labels + rng.normal(size=labels.shape)).astype("f4") for name in ("flair", "t1", "t1ce", "t2")}
        for name, voxels in (files | {"seg": labels}).items():
            nib.save(nib.Nifti1Image(voxels, np.eye(4)), case / f"{case.name}_{name}.nii")
    return root
