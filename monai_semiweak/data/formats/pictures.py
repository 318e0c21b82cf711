"""PNG, JPEG, BMP and other plain pictures, through Pillow. They have no geometry."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from monai_semiweak.data.formats.guards import ANY_CODEC, DEFLATE, SMALL, check_size, check_whole, size_text
from monai_semiweak.data.formats.pixels import Pixels
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

_JPEG = ("JPEG", "MPO")  # a camera's JPEG may hold a preview as a second frame
_PNG_DEPTH = 24  # the byte that holds the bits of a sample


def count_channels(path: Path) -> int:
    return len(read(path).voxels)


def read(path: Path) -> Scan:
    return _pixels(path).intensities()


def read_mask(path: Path) -> list[Scan]:
    return _pixels(path).mask_readings()


def write(scan: Scan, path: Path, description: str) -> None:
    voxels = scan.voxels
    if (voxels.dtype.name, len(voxels), scan.shape[2]) not in (("uint8", 1, 1), ("uint8", 3, 1), ("uint16", 1, 1)):
        raise InputError(
            f"A .png file cannot hold {len(voxels)} channel(s) of {size_text(scan.shape)} {voxels.dtype} "
            f"voxels. Write {path.name.removeprefix('.partial-')} as .nii.gz."
        )
    text = PngImagePlugin.PngInfo()
    text.add_text("Description", description)
    page = voxels.T[0]
    Image.fromarray(page[..., 0] if len(voxels) == 1 else page).save(path, pnginfo=text, compress_level=1)


def _pixels(path: Path) -> Pixels:
    with Image.open(path) as picture, path.open("rb") as file:
        check_size(path, (len(picture.getbands()), *picture.size))
        if picture.format not in _JPEG and getattr(picture, "is_animated", False):
            raise InputError(f"{path} is an animation. Save its frames as a TIFF stack, or as a picture each.")
        start = file.read(2**12)
        depth = start[_PNG_DEPTH] if picture.format == "PNG" else 1 if picture.mode == "1" else 8
        _check_stored(path, picture, depth)
        samples = _samples(picture, path, depth)
        alpha, palette = None, None
        if picture.mode == "P":
            entries = Image.frombytes("P", (256, 1), bytes(range(256)))
            entries.putpalette(picture.getpalette("RGBA") or [], "RGBA")
            entries.info = picture.info
            table = np.array(entries.convert("RGBA"))[0]
            palette, alpha = table[:, :3], table[:, 3]
        elif len(samples) in (2, 4):
            samples, alpha = samples[:-1], samples[-1]
        scan = Scan(samples, np.eye(4), path, "colours" if len(samples) == 3 else "channels")
        lossy = picture.format in _JPEG or (picture.format == "WEBP" and b"VP8L" not in start)
        pixels = Pixels(scan, alpha, palette, min(depth, 8) if palette is None else 8, lossy)
        return pixels.upright(picture.getexif().get(ExifTags.Base.Orientation, 1), _millimetres(picture))


def _check_stored(path: Path, picture: Image.Image, depth: int) -> None:
    pixels, size = picture.width * picture.height, path.stat().st_size
    if picture.format == "PNG":
        samples = min(len(picture.getbands()), 2)  # Pillow calls 16-bit grey with alpha RGBA
        check_whole(path, pixels * samples * depth // 8, size * DEFLATE)
    elif pixels > SMALL:  # JPEG takes at least a bit for 64 pixels
        check_whole(path, pixels, size * (512 if picture.format in _JPEG else ANY_CODEC))


def _samples(picture: Image.Image, path: Path, depth: int) -> np.ndarray:
    """(samples, i, j, 1), as they are stored."""
    if depth == 16 and len(picture.getbands()) > 1:  # Pillow would keep 8 of the bits
        from imagecodecs import png_decode

        rows = png_decode(path.read_bytes())
    elif picture.mode in ("1", "L") and depth < 8:
        rows = np.array(picture.convert("L")) // (255 // (2**depth - 1))
    else:
        rows = np.array(picture.convert("RGB") if picture.mode in ("CMYK", "YCbCr") else picture)
    return np.atleast_3d(rows)[None].T


def _millimetres(picture: Image.Image) -> tuple[float, ...]:
    """Of a pixel, as ITK reads them."""
    dpi = picture.info.get("dpi", ()) if picture.info.get("jfif_unit") else ()
    return tuple(25.4 / float(dots) for dots in dpi) if dpi and min(dpi) > 0 else (1, 1)
