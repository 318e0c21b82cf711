"""Which files are images, and of which format."""

from __future__ import annotations

import re
from pathlib import Path

NIFTI = (".nii.gz", ".nii")
ANALYZE = (".img", ".img.gz")  # and NIfTI pairs; the header is in a .hdr
MGH = (".mgz", ".mgh")
GIPL = (".gipl", ".gipl.gz")
SLICER = ".seg.nrrd"
ITK = (SLICER, ".nrrd", ".nhdr", ".mha", ".mhd")
TIFF = (".tif", ".tiff")
PICTURES = (".png", *TIFF, ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".pgm", ".ppm", ".pbm")
DICOM = (".dcm", ".dicom", ".ima")
ENDINGS = (*NIFTI, *ITK, *PICTURES, *DICOM, *ANALYZE, *MGH, *GIPL)

_LITTER = ("thumbs.db", "desktop.ini", "__macosx", "dicomdir", "contact_sheet.png", "suggestions.png")
_RESULTS = re.compile(r"(cases(\.earlier\d*)?\.csv|review(\.earlier\d*)?\.html)")
_SLICER_FIELD = re.compile(rb"\nSegment(0|ation)_\w+:=")
# A segmentation renamed to .nrrd still is one, unless its names are Slicer's defaults and so say nothing.
_NAMED_SEGMENT = re.compile(rb"\nSegment\d+_Name:=(?!Segment_\d)")
# Storage classes, which a DICOM file declares in its first bytes.
_SEGMENTATION = re.compile(rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.66\.[47]")
_RTSTRUCT = re.compile(rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.481\.3(?!\d)")
# Presentation states, derived objects, reports, documents, radiotherapy objects, and the DICOMDIR.
_NO_SLICE = re.compile(rb"1\.2\.840\.10008\.(5\.1\.4\.1\.1\.(11|66|88|104|481\.[2-9])|1\.3\.10)(?!\d)")


def split_ending(path: Path) -> tuple[str, str]:
    """`a.b.NII.gz` gives ("a.b", ".nii.gz"). A folder, or a file of no format that we read, has the ending ""."""
    for known in ENDINGS:
        if path.name.lower().endswith(known) and not path.is_dir():
            return path.name[: -len(known)], known
    return path.name, ""


def ending(path: Path) -> str:
    return split_ending(path)[1]


def is_litter(path: Path) -> bool:
    """What operating systems and our own commands leave among the scans."""
    return path.name.startswith(".") or path.name.lower() in _LITTER or bool(_RESULTS.fullmatch(path.name))


def is_segmentation(path: Path) -> bool:
    """Whether `path` holds named segments: a Slicer segmentation, a DICOM SEG or an RTSTRUCT."""
    if ending(path) not in (SLICER, ".nrrd"):
        return bool(_SEGMENTATION.search(_dicom_header(path))) or is_rtstruct(path)
    marker = _SLICER_FIELD if ending(path) == SLICER else _NAMED_SEGMENT
    return bool(marker.search(_first_bytes(path, 2**16).partition(b"\n\n")[0]))


def is_rtstruct(path: Path) -> bool:
    return bool(_RTSTRUCT.search(_dicom_header(path)))


def is_tiff(path: Path) -> bool:
    """By its ending, unless it is another kind of picture that was only renamed."""
    return ending(path) in TIFF and not _first_bytes(path, 3).startswith((b"\x89PN", b"\xff\xd8", b"BM"))


def is_dicom_slice(path: Path) -> bool:
    """Scanners often give no ending. A file with one counts even if damaged, so that no slice is dropped unseen."""
    if path.name.startswith("."):
        return False
    header = _dicom_header(path)
    return bool(header or ending(path) in DICOM) and not _NO_SLICE.search(header)


def _dicom_header(path: Path) -> bytes:
    start = _first_bytes(path, 256) if ending(path) in ("", ".img", *DICOM) else b""
    return start if start[128:132] == b"DICM" or ending(path) in DICOM else b""  # old programs write no preamble


def _first_bytes(path: Path, count: int) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(count)
