"""A header just under the size limit, in a file of 2 KB."""

import gzip
import struct
import subprocess
import sys
import zlib

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import tifffile
from PIL import Image

from monai_semiweak.data.formats import read_scan
from tests.data.test_formats import VOXELS
from tests.data.test_formats_dicom import enhanced, image

SIDE, SOME = 1290, bytes(1500)
READ_ALL = """
import pathlib, resource, sys
import SimpleITK, nibabel, pydicom, tifffile
from monai_semiweak.data.formats import list_images, read_label_map, read_scan
from monai_semiweak.errors import InputError
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28,) * 2)
for path in list_images(pathlib.Path(sys.argv[1])):
    for read in (lambda path: read_scan([path])), read_label_map:
        try:
            read(path)
        except InputError as error:
            print(path.name if "is truncated" in str(error) or "pages are missing" in str(error) else error)
"""


def patch(path, place, content):
    with path.open("r+b") as file:
        file.seek(place)
        file.write(content)


def volumes(folder):
    for kind, name in (nib.Nifti1Header, "a.nii"), (nib.Nifti2Header, "b.nii"), (nib.AnalyzeHeader, "c.hdr"):
        header = kind()
        header.set_data_shape((SIDE,) * 3)
        header.set_data_dtype(np.float64)
        (folder / name).write_bytes(header.binaryblock + SOME)
    (folder / "c.img").write_bytes(SOME)
    nib.save(nib.MGHImage(VOXELS, np.eye(4)), folder / "a.mgh")
    patch(folder / "a.mgh", 4, struct.pack(">3i", *[SIDE // 2] * 3))
    sitk.WriteImage(sitk.GetImageFromArray(VOXELS), folder / "a.gipl")
    patch(folder / "a.gipl", 0, struct.pack(">3H", *[SIDE] * 3))
    for plain, packed in ("a.nii", "a.nii.gz"), ("a.mgh", "a.mgz"), ("a.gipl", "a.gipl.gz"):
        (folder / packed).write_bytes(gzip.compress((folder / plain).read_bytes()))
    sizes = f"{SIDE} {SIDE} {SIDE}"
    for name, nrrd, meta in ("raw", SOME, SOME), ("gzip", gzip.compress(SOME), zlib.compress(SOME)):
        header = f"NRRD0004\ntype: double\ndimension: 3\nsizes: {sizes}\nendian: little\nencoding: {name}\n"
        (folder / f"{name}.nrrd").write_bytes(f"{header}\n".encode() + nrrd)
        (folder / f"{name}.seg.nrrd").write_bytes(f"{header}Segment0_Name:=liver\n\n".encode() + nrrd)
        (folder / f"{name}.nhdr").write_text(f"{header}data file: {name}.raw\n")
        (folder / f"{name}.raw").write_bytes(nrrd)
        header = f"NDims = 3\nDimSize = {sizes}\nElementType = MET_DOUBLE\nCompressedData = {name != 'raw'}\n"
        (folder / f"{name}.mha").write_bytes(f"{header}ElementDataFile = LOCAL\n".encode() + meta)
        (folder / f"{name}.mhd").write_text(f"{header}ElementDataFile = {name}.zraw\n")
        (folder / f"{name}.zraw").write_bytes(meta)


def pictures(folder):
    for compression in None, "zlib", "lzw", "zstd", "packbits":
        tifffile.imwrite(folder / f"{compression}.tif", np.eye(8), compression=compression, metadata=None)
        with tifffile.TiffFile(folder / f"{compression}.tif", mode="r+b") as file:
            for tag in "ImageWidth", "ImageLength", "RowsPerStrip":
                file.pages.first.tags[tag].overwrite(46000)
    tifffile.imwrite(
        folder / "fiji.tif", np.eye(8, dtype="f4"), description="ImageJ=1.54\nimages=30000000\n", metadata=None
    )
    for ending in "png", "jpg", "bmp":
        Image.new("RGB", (8, 8)).save(folder / f"a.{ending}")
    chunk = b"IHDR" + struct.pack(">2I5B", 9000, 9000, 16, 6, 0, 0, 0)
    patch(folder / "a.png", 12, chunk + struct.pack(">I", zlib.crc32(chunk)))
    patch(folder / "a.jpg", (folder / "a.jpg").read_bytes().index(b"\xff\xc0") + 5, struct.pack(">2H", 9000, 9000))
    patch(folder / "a.bmp", 18, struct.pack("<2i", 9000, 9000))


def dicom(folder):
    for compress in False, True:
        single = image(folder / f"single_{compress}.dcm", VOXELS[..., 0], compress=compress)
        for path, side in (single, 46000), (enhanced(folder / f"multi_{compress}.dcm", compress=compress), 20000):
            tags = pydicom.dcmread(path)
            tags.Rows = tags.Columns = side
            tags.save_as(path)


@pytest.mark.skipif(sys.platform != "linux", reason="it limits the address space")
def test_a_false_claim_is_refused_as_truncated_before_memory_is_spent(tmp_path):
    for write in volumes, pictures, dicom:
        write(tmp_path)
    result = subprocess.run([sys.executable, "-c", READ_ALL, tmp_path], capture_output=True, text=True)
    names = sorted(path.name for path in tmp_path.iterdir() if path.suffix not in (".raw", ".zraw", ".hdr"))
    assert result.stdout.splitlines() == [name for name in names for _ in range(2)], result.stderr


@pytest.mark.parametrize("ending", [".nrrd", ".nhdr", ".mha", ".mhd", ".nii.gz", ".tif"])
def test_a_true_claim_is_read_however_well_it_packs(tmp_path, ending):
    voxels = np.zeros((60, 256, 256), np.uint8)
    voxels[1, 2, 3] = 1
    sitk.WriteImage(sitk.GetImageFromArray(voxels), tmp_path / f"a{ending}", True)
    assert np.array_equal(read_scan([tmp_path / f"a{ending}"]).voxels[0], voxels.T)
