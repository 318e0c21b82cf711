"""PNG, JPEG, BMP and TIFF with its stacks, through Pillow. They have no geometry."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence, PngImagePlugin, TiffImagePlugin

from monai_semiweak.data.formats.files import TIFF, ending
from monai_semiweak.data.formats.folders import numbered_slices
from monai_semiweak.data.formats.guards import check_size, size_text
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

_DESCRIPTION_TAG = 270
_AXES = (("channels", "SizeC"), ("slices", "SizeZ"), ("frames", "SizeT"))  # as ImageJ and OME name them
_AXIS_SIZE = re.compile(r'(\w+)="?(\d+)')
_WHITE = 0xFFFFFF
_GREY_STEP = 0x010101


def count_channels(path: Path) -> int:
    with Image.open(path) as picture:
        return 3 if _is_coloured(picture) else 1


def read(path: Path) -> Scan:
    if path.is_dir():
        return _stack(path, [read(file) for file in numbered_slices(path)])
    return _read(path, _intensities)


def read_mask(path: Path) -> list[Scan]:
    """The ways to read a mask's values, the usual one first: palette indices, grey levels, colours as 0xRRGGBB."""
    if path.is_dir():
        return [_stack(path, slices) for slices in zip(*map(read_mask, numbered_slices(path)))]
    with Image.open(path) as picture:
        mode = picture.mode
    if mode not in ("P", "RGB", "RGBA", "LA"):
        return [read(path)]
    colours = _read(path, _colours)
    readings = [colours]
    if not (colours.voxels % _GREY_STEP).any():
        readings.insert(0, Scan(colours.voxels // _GREY_STEP, colours.affine, path))
    if mode != "P":
        return readings
    indices = _read(path, np.array)
    distinct = len(np.unique(indices.voxels)) == len(np.unique(colours.voxels))
    return [indices, *readings] if distinct else [indices]


def write(scan: Scan, path: Path, description: str) -> None:
    voxels, stack = scan.voxels, ending(path) in TIFF
    wide = ("uint16", "int16", "int32", "float32") if stack else ("uint16",) if ending(path) == ".png" else ()
    fits = voxels.dtype == np.uint8 and len(voxels) in (1, 3) or voxels.dtype.name in wide and len(voxels) == 1
    if not fits or (scan.shape[2] > 1 and not stack):
        raise InputError(
            f"A {ending(path)} file cannot hold {len(voxels)} channel(s) of {size_text(scan.shape)} {voxels.dtype} "
            f"voxels. Write {path.name.removeprefix('.partial-')} as .nii.gz."
        )
    first, *others = (Image.fromarray(page[..., 0] if len(voxels) == 1 else page) for page in voxels.T)
    if stack:
        first.save(path, save_all=True, append_images=others, description=description, compression="tiff_lzw")
    else:
        text = PngImagePlugin.PngInfo()
        text.add_text("Description", description)
        first.save(path, pnginfo=text, compress_level=1)


def as_mask(values: np.ndarray, highest: int) -> np.ndarray:
    """Label values (1, i, j, k) as a picture's channels: 8 or 16 bit grey, or RGB where they are colours."""
    if highest < 2**16:
        return values.astype(np.min_scalar_type(highest))
    return np.concatenate([(values >> shift).astype(np.uint8) for shift in (16, 8, 0)])


def _stack(folder: Path, slices: Sequence[Scan]) -> Scan:
    for scan in slices:
        if scan.voxels.shape != (*slices[0].voxels.shape[:3], 1):
            raise InputError(f"{scan.source} is not one slice of the size of {slices[0].source}. Move it elsewhere.")
    return Scan(np.concatenate([scan.voxels.T for scan in slices]).T, np.eye(4), folder)


def _read(path: Path, decode: Callable[[Image.Image], np.ndarray]) -> Scan:
    with Image.open(path) as picture:
        # A camera's JPEG may hold a preview as a second frame.
        count = getattr(picture, "n_frames", 1) if ending(path) in TIFF else 1
        size, mode = picture.size, picture.mode
        check_size(path, (len(picture.getbands()), *size, count))
        _check_plain_stack(path, picture, count)
        pages = []
        for _, page in zip(range(count), ImageSequence.Iterator(picture)):
            if (page.size, page.mode) != (size, mode):
                raise InputError(f"The pages of {path} differ in size or type. Save it without previews or a pyramid.")
            pages.append(np.atleast_3d(decode(page)))
        if isinstance(picture, TiffImagePlugin.TiffImageFile) and picture.tag_v2.next != 0:
            raise EOFError("its last page is cut off")  # Pillow only warns, and gives the pages before it
    voxels = np.stack(pages).T
    return Scan(voxels, np.eye(4), path, "colours" if len(voxels) == 3 else "channels")


def _check_plain_stack(path: Path, picture: Image.Image, count: int) -> None:
    """ImageJ and OME keep channels and time points as pages too; past 4 GB ImageJ lists only the first page."""
    text = str(getattr(picture, "tag_v2", {}).get(_DESCRIPTION_TAG, ""))
    fields = {name: int(size) for name, size in _AXIS_SIZE.findall(text)}
    channels, slices, frames = (fields.get(imagej, fields.get(ome, 1)) for imagej, ome in _AXES)
    if count > 1 and (channels > len(picture.getbands()) or min(slices, frames) > 1):
        raise InputError(f"{path} is a hyperstack. Save one stack for each channel and time point.")
    if fields.get("images", count) > count:
        raise InputError(f"{path} lists {count} of its {fields['images']} pages. Export it again, as NRRD if large.")


def _is_coloured(page: Image.Image) -> bool:
    if page.mode == "P":
        return bool(np.ptp(np.reshape(page.getpalette() or [], (-1, 3)), axis=1).any())
    return len(page.getbands()) > 2


def _intensities(page: Image.Image) -> np.ndarray:
    if _is_coloured(page):
        return np.array(page.convert("RGB"))
    return np.array(page.convert("L") if page.mode in ("P", "LA") else page)


def _colours(page: Image.Image) -> np.ndarray:
    red, green, blue, alpha = np.moveaxis(np.array(page.convert("RGBA"), np.int32), -1, 0)
    colours = red << 16 | green << 8 | blue
    drawn = alpha > 0
    if drawn.all() or (not drawn.any() and np.ptp(colours)):  # some programs leave the whole alpha channel at 0
        return colours
    # What is transparent is empty. Black on a transparent ground would then vanish, so it is read as white.
    return np.where(drawn, colours if colours[drawn].any() else _WHITE, 0)
