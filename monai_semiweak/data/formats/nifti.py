"""NIfTI-1 and NIfTI-2, through nibabel."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from monai_semiweak.data.formats.dtypes import integer_type
from monai_semiweak.data.formats.files import NIFTI, ending
from monai_semiweak.data.formats.guards import check_size, size_text
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

_MILLIMETRES = {1: 1000.0, 3: 0.001}  # by unit code: metres and micrometres; an unknown unit is taken for millimetres
_GEOMETRY = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z", "pixdim", "xyzt_units"),
)


def count_channels(path: Path) -> int:
    image = _open(path)
    return math.prod(image.shape[3:]) * (3 if image.get_data_dtype().names else 1)


def read(path: Path) -> Scan:
    image = _open(path)
    stored = image.dataobj
    check_size(path, stored.shape)
    if sum(size > 1 for size in stored.shape[3:]) > 1:
        raise InputError(f"{path} has the size {size_text(stored.shape)}. Save three axes and at most one of channels.")
    with nib.openers.ImageOpener(str(path)) as file:
        voxels = nib.volumeutils.array_from_file(stored.shape, stored.dtype, file.fobj, stored.offset, mmap=False)
        while file.read(2**20):  # gzip tests its checksum only on reaching the end
            pass
    if voxels.dtype.names:
        voxels = structured_to_unstructured(voxels)[..., :3]
    else:
        voxels = _rescale(voxels, float(stored.slope), float(stored.inter))
    voxels = voxels.reshape(*(*stored.shape, 1, 1)[:3], -1, order="F")
    return Scan(np.moveaxis(voxels, -1, 0), _affine(image.header), path)


def write(scan: Scan, path: Path, description: str) -> None:
    voxels = scan.voxels[0] if len(scan.voxels) == 1 else np.moveaxis(scan.voxels, 0, -1)
    original = _header_on_same_grid(scan)
    if original is not None and voxels.ndim == 3 and len(original.get_data_shape()) == 2:
        voxels = voxels[..., 0]
    kind = nib.Nifti1Image if max(voxels.shape) < 2**15 else nib.Nifti2Image
    image = kind(voxels, scan.affine if original is None else None, dtype=voxels.dtype)
    image.header.set_xyzt_units("mm")
    if original is not None:
        # Programs differ in which of a header's two transforms they trust, so both are kept as they were.
        for field in _GEOMETRY:
            image.header[field] = original[field]
    image.header["descrip"] = description
    image.to_filename(path)  # nibabel's gzip level is 1


def _open(path: Path) -> Any:
    return nib.load(path)


def _affine(header: Any) -> np.ndarray:
    if header["sform_code"] or header["qform_code"]:
        affine = header.get_best_affine()
    else:
        affine = np.diag([*header["pixdim"][1:4], 1.0])
    if len(header.get_data_shape()) == 2 and not affine[:3, 2].any():
        affine[2, 2] = 1
    affine[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1.0)
    return affine


def _rescale(voxels: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Unlike nibabel's own scaling, this never goes through float64, and a CT with an intercept stays integer."""
    if (slope, intercept) == (1, 0):
        return voxels
    if voxels.dtype.kind in "iu" and slope == 1 and intercept.is_integer():
        dtype = integer_type(int(voxels.min()) + intercept, int(voxels.max()) + intercept)
        return voxels.astype(dtype) + np.array(int(intercept)).astype(dtype)  # wraps to the right sum
    return voxels.astype(np.float32) * np.float32(slope) + np.float32(intercept)


def _header_on_same_grid(scan: Scan) -> Any:
    if scan.source is None or ending(scan.source) not in NIFTI or not scan.source.is_file():
        return None
    header = _open(scan.source).header
    same = (*header.get_data_shape(), 1, 1)[:3] == scan.shape and np.array_equal(_affine(header), scan.affine)
    return header if same else None
