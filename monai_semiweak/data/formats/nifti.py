"""NIfTI-1, NIfTI-2, Analyze and FreeSurfer's MGH, through nibabel."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from monai_semiweak.data.formats.dtypes import rescaled
from monai_semiweak.data.formats.files import ANALYZE, NIFTI, ending, is_dicom_slice
from monai_semiweak.data.formats.grids import LPS, is_sheared
from monai_semiweak.data.formats.guards import check_size, check_whole, size_text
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
    voxels = _stored_voxels(path, stored)
    fourth_axis: Any = "colours" if voxels.dtype.names else "frames" if (*stored.shape, 1, 1, 1)[3] > 1 else "channels"
    if voxels.dtype.names:
        voxels = structured_to_unstructured(voxels)[..., :3]
    else:
        voxels = rescaled(voxels, float(stored.slope), float(stored.inter))
    voxels = voxels.reshape(*(*stored.shape, 1, 1)[:3], -1, order="F")
    return Scan(np.moveaxis(voxels, -1, 0), _affine(image), path, fourth_axis, _placements(image))


def write(scan: Scan, path: Path, description: str, slope: float | None = None) -> None:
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
    elif scan.placements or is_sheared(scan.affine):  # ITK takes the qform, which has no shear
        image.set_qform((*scan.placements, scan.affine)[0], "scanner")
        image.set_sform(scan.affine, "aligned")
    image.header.set_slope_inter(slope, None if slope is None else 0)
    image.header["descrip"] = description
    image.to_filename(path)  # nibabel's gzip level is 1


def _open(path: Path) -> Any:
    return nib.load(path)


def _stored_voxels(path: Path, stored: Any) -> np.ndarray:
    """Read in pieces, so that memory goes to what the file holds and not to what its header claims."""
    content, needed = bytearray(), math.prod(map(int, stored.shape)) * stored.dtype.itemsize
    with nib.openers.ImageOpener(str(path)) as file:
        file.seek(stored.offset)
        while piece := file.read(2**22):  # to the end, where gzip tests its checksum
            content += piece[: needed - len(content)]
    check_whole(path, needed, len(content))
    return np.ndarray(stored.shape, stored.dtype, content, order="F")


def _affine(image: Any) -> np.ndarray:
    header = image.header
    if not isinstance(header, nib.Nifti1Header):
        return image.affine
    coded = header["sform_code"] or header["qform_code"]
    return _in_millimetres(header.get_best_affine() if coded else np.diag([*header["pixdim"][1:4], 1.0]), header)


def _placements(image: Any) -> tuple[np.ndarray, ...]:
    header = image.header
    if not isinstance(header, nib.AnalyzeHeader):
        return ()
    bare = np.diag([*header["pixdim"][1:4], 1.0])
    if not isinstance(header, nib.Nifti1Header):
        return (LPS @ bare, bare)
    if not (header["sform_code"] or header["qform_code"]):
        found = [LPS @ bare, bare, header.get_base_affine()]
    elif not (header["sform_code"] and header["qform_code"]):
        return ()
    else:
        sform, qform = header.get_sform(), header.get_qform()
        if np.allclose(sform, qform, rtol=0, atol=1e-3):
            return ()
        # ITK takes the sform only where it is the scanner's, and not sheared.
        found = [sform, qform] if header["sform_code"] == 1 and not is_sheared(sform) else [qform, sform]
    return tuple(_in_millimetres(affine, header) for affine in found)


def _in_millimetres(affine: np.ndarray, header: Any) -> np.ndarray:
    if len(header.get_data_shape()) == 2 and not affine[:3, 2].any():
        affine[2, 2] = 1
    affine[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1.0)
    return affine


def _header_on_same_grid(scan: Scan) -> Any:
    if scan.source is None or ending(scan.source) not in (*NIFTI, *ANALYZE) or not scan.source.is_file():
        return None
    if is_dicom_slice(scan.source):  # some scanners name theirs .img
        return None
    image = _open(scan.source)
    same = (*image.shape, 1, 1)[:3] == scan.shape and np.array_equal(_affine(image), scan.affine)
    return image.header if same and isinstance(image.header, nib.Nifti1Header) else None
