"""TIFF, with ImageJ's and OME's stacks and hyperstacks, through tifffile."""

from __future__ import annotations

import json
import math
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from monai_semiweak.data.formats.files import split_ending
from monai_semiweak.data.formats.grouping import channel_prefix
from monai_semiweak.data.formats.guards import ANY_CODEC, DEFLATE, SMALL, check_size, check_whole, size_text
from monai_semiweak.data.formats.pixels import Pixels
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

_DESCRIPTION = 270
_RATIOS = {COMPRESSION.PACKBITS: 64, COMPRESSION.ADOBE_DEFLATE: DEFLATE, COMPRESSION.DEFLATE: DEFLATE}
_COLOURS = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.SEPARATED)
_MILLIMETRES = {2: 25.4, 3: 10.0}  # by resolution unit: inches and centimetres


def count_channels(path: Path) -> int:
    return len(read(path).voxels)


def read(path: Path) -> Scan:
    return _pixels(path, mask=False).intensities()


def read_mask(path: Path) -> list[Scan]:
    return _pixels(path, mask=True).mask_readings()


def description(path: Path) -> str:
    with tifffile.TiffFile(path) as file:
        return file.pages.first.description


def write(scan: Scan, path: Path, description: str) -> None:
    voxels = scan.voxels
    options: dict[str, Any] = {"photometric": "minisblack", "description": description, "metadata": None}
    if len(voxels) == 3 and scan.fourth_axis != "frames" and voxels.dtype == np.uint8:
        pages, options["photometric"] = voxels.T, "rgb"
    elif len(voxels) == 1:
        pages = voxels[0].T
    else:
        pages, axes = voxels.transpose(0, 3, 2, 1), "TZYX" if scan.fourth_axis == "frames" else "CZYX"
        options |= {"ome": True, "description": None, "metadata": {"axes": axes, "Description": description}}
    tifffile.imwrite(path, pages, compression="zlib", compressionargs={"level": 1}, **options)


def _open(path: Path) -> Any:
    """OME may spread an image over several files. Each is then read by itself, as one channel or one stack."""
    with tifffile.TiffFile(path) as file:
        names = set(re.findall(r'FileName="([^"]*)"', file.ome_metadata or ""))
    return tifffile.TiffFile(path, is_ome=False) if len(names) > 1 else tifffile.TiffFile(path)


def _pixels(path: Path, *, mask: bool) -> Pixels:
    with _open(path) as file:
        series = _whole_series(path, file)
        page, shape = series[0].keyframe, (len(series), *series[0].shape)
        check_size(path, shape)
        _check_stored(path, file, series)
        samples = series[0].asarray()[None] if len(series) == 1 else np.stack([one.asarray() for one in series])
        voxels, kind = _arranged(path, samples.reshape(shape), "I" + series[0].axes)
        colours = page.photometric in _COLOURS and len(voxels) == page.samplesperpixel
        alpha = None
        if len(voxels) == page.samplesperpixel > 1 and _is_alpha(page, voxels[-1]):
            voxels, alpha = voxels[:-1], voxels[-1]
        lossy = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
        voxels = _as_rgb(voxels, page.photometric, lossy) if colours and voxels.dtype == np.uint8 else voxels
        scan = Scan(voxels, np.diag([*_spacing(path), 1.0]), path, "colours" if colours and len(voxels) == 3 else kind)
        # ImageJ's palette is a lookup table for display.
        coloured = page.photometric == PHOTOMETRIC.PALETTE and len(voxels) == 1 and (mask or not file.is_imagej)
        palette = _palette(page.colormap) if coloured else None
        pixels = Pixels(scan, alpha, palette, min(page.bitspersample, 8) if palette is None else 8, lossy)
        return pixels.upright(int(page.tags.valueof("Orientation", 1)), _millimetres(page))


def _whole_series(path: Path, file: Any) -> list[Any]:
    """The image without its previews. A stack that was written a page at a time is as many series."""
    series = [one for one in file.series if not one.keyframe.is_reduced] or file.series
    if len({(one.shape, one.dtype) for one in series}) > 1 or (file.is_ome and len(series) > 1):
        sizes = "; ".join(size_text(one.shape) for one in series[:4])
        raise InputError(f"{path} holds {len(series)} different images ({sizes}). Save each as a file of its own.")
    return series


def _check_stored(path: Path, file: Any, series: list[Any]) -> None:
    """Of a file that is cut short, tifffile gives the pages that are left, and zeros for missing parts."""
    page, size = series[0].keyframe, file.filehandle.size
    values = sum(math.prod(one.shape) for one in series)
    needed = values * page.bitspersample // 8
    if page.compression == COMPRESSION.NONE or needed > SMALL:
        ratio = 1 if page.compression == COMPRESSION.NONE else _RATIOS.get(page.compression, ANY_CODEC)
        check_whole(path, needed, size * ratio)
    file.filehandle.seek(file.pages.next_page_offset)
    (following,) = struct.unpack(file.tiff.offsetformat, file.filehandle.read(file.tiff.offsetsize))
    pages = [page for one in series if one.dataoffset is None for page in one.pages]
    listed = (file.imagej_metadata or {}).get("images", 1)
    if following or _lost_description(file) or any(page is None for page in pages) or listed > values // page.size:
        raise EOFError("some of its pages are missing")
    for one in pages:
        ends = np.add(one.dataoffsets, one.databytecounts)
        if len(ends) < math.prod(page.chunked) or ends.max() > size:
            raise EOFError("a page is cut off")


def _lost_description(file: Any) -> bool:
    """OME keeps the names of the axes at the file's end. tifffile passes over a tag whose text is not there."""
    layout, page = file.tiff, file.pages.first
    file.filehandle.seek(page.offset)
    (count,) = struct.unpack(layout.tagnoformat, file.filehandle.read(layout.tagnosize))
    codes = np.frombuffer(file.filehandle.read(count * layout.tagsize), f"{layout.byteorder}u2")[:: layout.tagsize // 2]
    return _DESCRIPTION in codes and _DESCRIPTION not in page.tags


def _arranged(path: Path, samples: np.ndarray, axes: str) -> tuple[np.ndarray, Any]:
    """(channels, i, j, k), and what the channels are. With no slices, time runs along k."""
    others = [n for n, axis in enumerate(axes) if axis not in "XY" and samples.shape[n] > 1]
    channels = [n for n in others if axes[n] in "CS"]
    # Of two axes with no names, the longer holds the slices.
    rest = sorted(set(others) - set(channels), key=lambda n: (axes[n] == "Z", axes[n] != "T", samples.shape[n]))
    layers = channels + rest[:-1]
    if len(layers) > 1:
        raise InputError(
            f"{path} has the size {size_text(samples.shape[1:])} along the axes {axes[1:]}. "
            "Save three axes and at most one of channels or time."
        )
    order = [*layers, axes.index("X"), axes.index("Y"), *rest[-1:]]
    voxels = np.moveaxis(samples, order, range(len(order)))
    shape = (samples.shape[layers[0]] if layers else 1, *voxels.shape[len(layers) :][:2], -1)
    return voxels.reshape(shape), "frames" if layers and axes[layers[0]] == "T" else "channels"


def _is_alpha(page: Any, last: np.ndarray) -> bool:
    """Programs call any four channels RGBA, so a fourth of more than 8 bits that shows something is kept."""
    if page.photometric == PHOTOMETRIC.RGB:
        return page.samplesperpixel == 4 and (last.dtype == np.uint8 or bool(np.isin(last, (0, last.max())).all()))
    return page.samplesperpixel == 2 and page.extrasamples[:1] in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))


def _as_rgb(samples: np.ndarray, photometric: int, jpeg: bool) -> np.ndarray:
    """JPEG's decoder gives RGB for YCbCr already."""
    mode = {(PHOTOMETRIC.SEPARATED, 4): "CMYK", (PHOTOMETRIC.YCBCR, 3): None if jpeg else "YCbCr"}
    if not (stored := mode.get((PHOTOMETRIC(photometric), len(samples)))):
        return samples
    pages = (Image.frombytes(stored, samples.shape[1:3], page.tobytes()) for page in samples.T)
    return np.stack([np.array(page.convert("RGB")) for page in pages]).T


def _palette(colormap: np.ndarray) -> np.ndarray:
    return (colormap.T >> 8 * int(colormap.max() > 255)).astype(np.uint8)


def _millimetres(page: Any) -> tuple[float, ...]:
    """Of a pixel, as ITK reads them."""
    unit = _MILLIMETRES.get(page.resolutionunit) if "XResolution" in page.tags else None
    return tuple(unit / dots for dots in page.resolution) if unit and min(page.resolution) > 0 else (1, 1)


def _spacing(path: Path) -> list[float]:
    """Along i, j and k, from the JSON that nnU-Net keeps beside a stack. That lists the slices' first."""
    stems = filter(None, (split_ending(path)[0], channel_prefix(path)))
    for file in (path.with_name(f"{stem}.json") for stem in stems):
        if not file.is_file() or b"spacing" not in (content := file.read_bytes()).replace(b"\0", b"").lower():
            continue
        try:
            stated = {key.lower(): value for key, value in json.loads(content).items()}.get("spacing", [1, 1])
            spacing = [float(step) for step in reversed(stated)] if isinstance(stated, list) else []
        except (ValueError, TypeError, AttributeError):
            spacing = []
        if len(spacing) not in (2, 3) or not all(0 < step < math.inf for step in spacing):
            raise InputError(
                f'{file} must be JSON with the spacing of slices, rows and columns, such as {{"spacing": [5, 1, 1]}}.'
            )
        return [*spacing, 1.0][:3]
    return [1.0, 1.0, 1.0]
