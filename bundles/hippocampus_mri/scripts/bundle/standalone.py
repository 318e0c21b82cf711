"""The files that an exported bundle reads and writes, where only MONAI and its readers are installed."""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from monai.config import KeysCollection
from monai.data import MetaTensor, to_affine_nd
from monai.transforms import LoadImage, MapTransform, SaveImaged
from PIL import Image, ImageOps, PngImagePlugin

from scripts.atomic import atomic
from scripts.data.formats.files import NIFTI, PICTURES, TIFF, ending, is_dicom_slice, is_litter, is_segmentation
from scripts.data.formats.grouping import channel_prefix, group_cases
from scripts.data.formats.mark import mark
from scripts.errors import InputError
from scripts.log import logger


def list_scans(path: str | None, num_channels: int) -> list[dict[str, Any]]:
    """MONAI's list of data for a file, a DICOM folder or a folder of either. `a_0000.nii.gz` is a channel of `a`."""
    if path is None:  # MONAI builds a config's parts to check that they are there.
        return []
    images, load = _images(Path(str(path))), LoadImage(ensure_channel_first=True)
    if stack := next(filter(_is_stack, images), None):
        raise InputError(
            f"MONAI would read only the first page of {stack}. Save it as NIfTI, or use `semiweak predict`"
        )
    cases = group_cases(images, num_channels, lambda file: len(load(file)) == num_channels)
    return [
        {"name": name, "image": str(files[0]) if len(files) == 1 else list(map(str, files))}
        for name, files in cases.items()
    ]


def require_scans(scans: Sequence[Any]) -> None:
    if not scans:
        raise InputError("give a file, or a folder that holds the images to segment, with --dataset_dir")


def _images(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_file():
        prefix = channel_prefix(path)
        return sorted(file for file in path.parent.iterdir() if channel_prefix(file) == prefix) if prefix else [path]
    if _is_series(path):
        return [path.resolve()]
    entries = sorted(entry for entry in path.iterdir() if not is_litter(entry))
    images = [entry for entry in entries if _is_series(entry) or ending(entry) and not is_segmentation(entry)]
    if others := [entry.name for entry in entries if entry not in images]:
        logger.warning(f"Passed over in {path}: {', '.join(others)}")
    return images


def _is_series(path: Path) -> bool:
    return path.is_dir() and any(map(is_dicom_slice, path.iterdir()))


def _is_stack(path: Path) -> bool:
    if ending(path) not in TIFF:
        return False
    with Image.open(path) as picture:
        return getattr(picture, "n_frames", 1) > 1


def as_shown(picture: Image.Image, num_channels: int) -> Image.Image:
    """For `PILReader`: upright, and in grey or colour as the model takes it."""
    upright = ImageOps.exif_transpose(picture)
    deep = picture.mode.startswith(("I", "F"))  # which a conversion would clip
    return upright if deep else upright.convert("RGB" if num_channels == 3 else "L")


class SaveLabelsd(SaveImaged):
    """Writes class numbers as `values`, marked as model-labelled: a PNG for a picture, and otherwise NIfTI.

    Servers that send the labels themselves, such as MONAI Label, leave out any `SaveImaged`.

    Args:
        overwrite: whether to replace a prediction that nobody has edited. No other file is ever replaced.
    """

    def __init__(self, keys: KeysCollection, output_dir: str, values: Sequence[int], overwrite: bool = False) -> None:
        MapTransform.__init__(self, keys)
        self.output_dir, self.overwrite = Path(str(output_dir)), overwrite
        self.values = np.array(values, np.result_type(*map(np.min_scalar_type, values)))

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        for key in self.keys:
            self._save(data[key], data["name"])
        return dict(data)

    def _save(self, labels: MetaTensor, name: str) -> None:
        source, values = ending(Path(labels.meta["filename_or_obj"])), self.values[labels[0].long().numpy()]
        as_picture = source in PICTURES and values.ndim == 2 and values.dtype in (np.uint8, np.uint16)
        path = self.output_dir / (name + (".png" if as_picture else source if source in NIFTI else ".nii.gz"))
        if path.exists() and not _is_untouched(path):
            raise InputError(f"{path} exists, and may be an image or annotation; choose another --output_dir")
        if path.exists() and not self.overwrite:
            raise InputError(f"{path} exists; choose another --output_dir, or add --overwrite true to replace it")
        with atomic(path) as partial:
            if as_picture:
                text = PngImagePlugin.PngInfo()
                text.add_text("Description", mark(values))
                Image.fromarray(values.T).save(partial, pnginfo=text)
            else:
                volume = nib.Nifti1Image(values, to_affine_nd(3, labels.affine.numpy()), dtype=values.dtype)
                volume.header["descrip"] = mark(values)
                volume.header.set_xyzt_units("mm")
                nib.save(volume, partial)


def _is_untouched(path: Path) -> bool:
    if ending(path) == ".png":
        with Image.open(path) as picture:
            return picture.info.get("Description") == mark(np.array(picture).T)
    volume = nib.Nifti1Image.from_filename(path)
    return volume.header["descrip"].item() == mark(np.asanyarray(volume.dataobj)).encode()
