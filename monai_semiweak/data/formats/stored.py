"""Whether a file holds the voxels that its header claims.

ITK allocates the claim before it reads, and hands back whatever a damaged stream unpacks to.
"""

from __future__ import annotations

import os
import re
import zlib
from pathlib import Path
from typing import Any

from monai_semiweak.data.formats.files import GIPL, ITK, ending
from monai_semiweak.data.formats.guards import ANY_CODEC, DEFLATE, check_whole

_CHUNK = 2**20
_GIPL_HEADER = 256
_NRRD_END, _META_END = re.compile(rb"\n\r?\n"), re.compile(rb"ElementDataFile *=.*\n")
_DATA_FILE = re.compile(rb"(?im)^(?:data ?file:|ElementDataFile *=) *(.*?)\s*$")
_COMPRESSED = re.compile(rb"(?im)^(encoding: *gz|CompressedData *= *True)")
_TEXT = re.compile(rb"(?im)^(encoding: *(ascii|te?xt)|BinaryData *= *False)")


def check_stored(path: Path, values: int, itemsize: int) -> None:
    """For a file that ITK is about to read: NRRD, MetaImage or GIPL."""
    if ending(path) in GIPL:
        held = _unpacked(path, 0) if ending(path).endswith(".gz") else path.stat().st_size
        check_whole(path, values * itemsize, held - _GIPL_HEADER)
    elif ending(path) in ITK:
        _check_after_text_header(path, values, itemsize)


def _check_after_text_header(path: Path, values: int, itemsize: int) -> None:
    with path.open("rb") as file:
        start = file.read(8 * _CHUNK)
    end = (_NRRD_END if start.startswith(b"NRRD") else _META_END).search(start)
    header = start[: end.end() if end else None]
    named = _DATA_FILE.search(header)
    detached = named and named[1].upper() != b"LOCAL" and os.fsdecode(named[1])
    data, offset = (path.parent / detached, 0) if detached else (path, len(header))
    compressed = _COMPRESSED.search(header)
    if data.is_file():
        held = _unpacked(data, offset) if compressed else data.stat().st_size - offset
    elif re.search(r"^LIST|%", data.name):  # a list or a pattern of files
        held = sum(file.stat().st_size for file in data.parent.iterdir()) * (DEFLATE if compressed else 1)
    else:
        raise FileNotFoundError(f"its voxels are in {data}, which is missing")
    check_whole(path, values * (1 if _TEXT.search(header) else itemsize), held)


def _unpacked(path: Path, offset: int) -> int:
    """The bytes in a zlib or gzip stream, counted in little memory. Its checksum is tested on the way."""
    count = 0
    with path.open("rb") as file:
        file.seek(offset)
        packed = file.read(_CHUNK)
        while True:
            stream = zlib.decompressobj(zlib.MAX_WBITS | 32)
            while not stream.eof:
                piece = stream.decompress(packed, _CHUNK)
                count, packed = count + len(piece), stream.unconsumed_tail or file.read(_CHUNK * (not stream.eof))
                if not (piece or packed or stream.eof):
                    raise EOFError("its compressed voxels end early")
            packed = stream.unused_data + file.read(_CHUNK)
            if not packed.startswith(b"\x1f\x8b"):  # parallel compressors write several streams
                return count


def check_dicom(path: Path, header: Any) -> None:
    from pydicom.uid import DeflatedExplicitVRLittleEndian, RLELossless

    syntax = header.file_meta.get("TransferSyntaxUID")
    ratio = {DeflatedExplicitVRLittleEndian: DEFLATE, RLELossless: 64}.get(syntax, 1)
    if ratio == 1 and syntax and (syntax.is_private or syntax.is_compressed):
        ratio = ANY_CODEC
    samples = 2 if header.get("PhotometricInterpretation") == "YBR_FULL_422" else header.get("SamplesPerPixel", 1)
    values = header.Rows * header.Columns * int(header.get("NumberOfFrames") or 1) * samples
    check_whole(path, values * header.BitsAllocated // 8, path.stat().st_size * ratio)
