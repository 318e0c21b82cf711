"""RETOUCH as it is downloaded: a folder for each vendor, and in it one for each volume, such as TRAIN025."""

from __future__ import annotations

from pathlib import Path

from monai_semiweak.data.layouts.pairing import Problems, one_each
from monai_semiweak.data.manifest import Entry, Manifest

VENDORS = ("spectralis", "cirrus", "topcon")  # the thesis's main one first
CLASSES = {"background": 0, "IRF": 1, "SRF": 2, "PED": 3}
# Unpacking may add a level: TrainingCirrus/RETOUCH-TrainingSet-Cirrus/TRAIN001.
_PLACES = ("*/oct.mhd", "*/*/oct.mhd", "*/*/*/oct.mhd")


def volumes_in(folder: Path) -> list[Path]:
    """Every oct.mhd, the challenge's test set included."""
    return sorted(file for place in _PLACES for file in folder.glob(place))


def vendors_in(folder: Path) -> dict[str, Path]:
    parents = {file.parent.parent for file in _training_volumes(folder)}
    return {
        vendor: parent for vendor in VENDORS for parent in sorted(parents) if vendor in parent.resolve().name.lower()
    }


def read_retouch(folder: Path) -> tuple[Manifest, Problems] | None:
    problems: Problems = {}
    cases = one_each(((file.parent.name, "image", file) for file in _training_volumes(folder)), problems)
    entries = {
        name: Entry(image=[files["image"]], mask=files["image"].with_name("reference.mhd"))
        for name, files in cases.items()
    }
    return (Manifest(classes=CLASSES, channels=["OCT"], slices="all", cases=entries), problems) if entries else None


def _training_volumes(folder: Path) -> list[Path]:
    return [file for file in volumes_in(folder) if not file.parent.name.upper().startswith("TEST")]
