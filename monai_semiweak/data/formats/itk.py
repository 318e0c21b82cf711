"""NRRD and MetaImage, through SimpleITK."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from monai_semiweak.data.formats.files import GIPL, ITK, ending
from monai_semiweak.data.formats.grids import LPS
from monai_semiweak.data.formats.guards import check_size, size_text
from monai_semiweak.data.formats.stored import check_stored
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

_IO = {".mha": "MetaImageIO", ".mhd": "MetaImageIO", **dict.fromkeys(GIPL, "GiplImageIO")}


def count_channels(path: Path) -> int:
    header = read_header(path)
    return math.prod(header.GetSize()[3:]) * header.GetNumberOfComponents()


def read(path: Path) -> Scan:
    return read_voxels(read_header(path))


def write(scan: Scan, path: Path, description: str, fields: Mapping[str, str] | None = None) -> None:
    several = len(scan.voxels) > 1
    image = sitk.GetImageFromArray(scan.voxels.T if several else scan.voxels[0].T, isVector=several)
    affine = LPS @ scan.affine
    image.SetSpacing(scan.spacing.tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    image.SetDirection((affine[:3, :3] / scan.spacing).ravel().tolist())
    axes = _count_axes(scan.source) if fields is None else 3
    if axes == 2 and scan.shape[2] == 1:
        image = image[:, :, 0]
    elif axes == 4 and several and scan.source:
        frames = [sitk.VectorIndexSelectionCast(image, n) for n in range(len(scan.voxels))]
        header = read_header(scan.source)
        image = sitk.JoinSeries(frames, header.GetOrigin()[3], header.GetSpacing()[3])
    for key, text in {"Description": description, **(fields or {})}.items():
        if text:
            image.SetMetaData(key, text)
    try:
        sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)
    except RuntimeError as error:
        raise OSError(f"{path} cannot be written. Is the disk full, or the folder read-only?") from error


def read_header(path: Path, image_io: str = "") -> Any:
    """A reader that knows the file's size, geometry and text, and has read no voxel."""
    header = sitk.ImageFileReader()
    header.SetImageIO(image_io or (_IO.get(ending(path), "NrrdImageIO")))
    header.SetFileName(str(path))
    header.ReadImageInformation()
    check_size(path, (*header.GetSize(), header.GetNumberOfComponents()))
    return header


def read_voxels(header: Any) -> Scan:
    path, size = Path(header.GetFileName()), header.GetSize()
    if sum(length > 1 for length in (*size[3:], header.GetNumberOfComponents())) > 1:
        raise InputError(f"{path} has the size {size_text(size)}. Save three axes and at most one of channels.")
    check_stored(path, math.prod(size) * header.GetNumberOfComponents(), _itemsize(header))
    image = header.Execute()
    voxels = sitk.GetArrayFromImage(image).T
    if header.GetNumberOfComponents() > 1:
        voxels = np.moveaxis(voxels, 0, -1)
    voxels = voxels.reshape(*(*size, 1)[:3], -1, order="F")
    colours = header.GetNumberOfComponents() == 3 and voxels.dtype == np.uint8
    return Scan(np.moveaxis(voxels, -1, 0), affine_of(image), path, "colours" if colours else "frames")


def affine_of(image: Any) -> np.ndarray:
    """The RAS affine of an image or a header."""
    axes = min(image.GetDimension(), 3)
    steps = np.reshape(image.GetDirection(), (image.GetDimension(), -1)) * image.GetSpacing()
    affine = np.eye(4)
    affine[:axes, :axes] = steps[:axes, :axes]
    affine[:axes, 3] = image.GetOrigin()[:axes]
    return LPS @ affine


def text_of(header: Any, key: str) -> str:
    return header.GetMetaData(key).strip() if header.HasMetaDataKey(key) else ""


def _itemsize(header: Any) -> int:
    return sitk.Image(1, 1, header.GetPixelID()).GetSizeOfPixelComponent()


def _count_axes(source: Path | None) -> int:
    """What is written for a file with two axes, or with four, has as many."""
    return read_header(source).GetDimension() if source and ending(source) in ITK and source.is_file() else 3
