"""The files in a folder and its subfolders, and what their names say that they are."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from monai_semiweak.data.formats import is_image, is_segmentation, passed_over, split_ending
from monai_semiweak.data.formats.files import is_dicom_slice, is_litter

MANIFEST_NAMES = ("manifest.yaml", "manifest.yml", "manifest.json")
DEPTH = 6
_LABEL = (
    r"labels?|labelmaps?|masks?|segs?|segm|segmentations?|gts?|ground[-_ ]?truths?|annotations?|outlines?|contours?"
    r"|rtstruct|rtss"
)
_ROLES = {"scribbles": r"scribbles?", "mask": _LABEL, "image": r"images?|imgs?|volumes?|scans?"}
_HELD_OUT = re.compile(r"(images|labels)ts|test(s|ing)?([-_ ].*)?|.*[-_ ]test|pred(s|ictions?)?", re.IGNORECASE)
_OUR_FILES = re.compile(
    r"manifest\.(ya?ml|json)|(dataset|recipe)\.json|cases(\.earlier)?\.csv|review\.html|.*-scores(-\d+)?\.csv"
)
_SHOWN = 5


@dataclass
class Listing:
    """`images` include label files. `documents` may hold points, boxes or polygons. The last two are folders."""

    images: list[Path] = field(default_factory=list)
    documents: list[Path] = field(default_factory=list)
    others: list[Path] = field(default_factory=list)
    held_out: list[Path] = field(default_factory=list)
    workspaces: list[Path] = field(default_factory=list)

    def add(self, folder: Path, depth: int = DEPTH, without: Collection[Path] = ()) -> Listing:
        """With what `folder` holds, to `depth` levels below it."""
        unknown = set(passed_over(folder))
        for path in sorted(folder.iterdir()):
            if is_litter(path) or path in without or _OUR_FILES.fullmatch(path.name):
                continue
            if not path.is_dir():
                self._add_file(path, path in unknown)
            elif _HELD_OUT.fullmatch(path.name):
                self.held_out.append(path)
            elif not os.access(path, os.R_OK | os.X_OK):
                self.others.append(path)
            elif is_image(path):
                self.images.append(path)
                self._add_beside_series(path, without)
            elif is_workspace(path):
                self.workspaces.append(path)
            elif depth and not _is_output(path):
                self.add(path, depth - 1, without)
        return self

    def _add_file(self, path: Path, unknown: bool) -> None:
        if is_image(path) or is_segmentation(path):
            if is_segmentation(path) or not _is_dicom_object(path):
                self.images.append(path)
            else:
                self.others.append(path)
        elif path.suffix.lower() == ".fcsv" or (path.suffix.lower() == ".json" and (unknown or has_shapes(path))):
            self.documents.append(path)
        elif unknown:
            self.others.append(path)

    def _add_beside_series(self, series: Path, without: Collection[Path]) -> None:
        unknown = set(passed_over(series))
        for path in sorted(series.iterdir()):
            if not (is_litter(path) or path in without or is_dicom_slice(path)):
                if path.is_dir():
                    self.add(path, 0, without)
                elif is_image(path) and role_and_key(path, series)[0] == "image":
                    self.others.append(path)  # a preview, a plan or a report
                else:
                    self._add_file(path, path in unknown)


def is_workspace(folder: Path) -> bool:
    """Whether it is the server's."""
    if not (folder / "classes.json").is_file():
        return False
    others = {path.name for path in folder.iterdir()} - {"classes.json"}
    return not others or bool(others & {"manifest.yaml", "submissions", "models"})


def _is_output(folder: Path) -> bool:
    probabilities = folder.name == "probabilities" and (folder.parent / "cases.csv").is_file()
    return probabilities or (folder / "configs" / "plan.json").is_file()


def _is_dicom_object(path: Path) -> bool:
    """A plan, a dose or a report."""
    return path.suffix.lower() == ".dcm" and not is_dicom_slice(path)


def has_shapes(path: Path) -> bool:
    """labelme names its file after the picture, as BIDS and nnU-Net name their descriptions."""
    with path.open("rb") as file:
        return bool(re.search(rb'"(shapes|markups|imagePath|annotations|categories)"', file.read(2**16)))


def stem_of(path: Path) -> str:
    """Also without the scan's ending, which Slicer may keep in the name of its segmentation."""
    stem = re.sub(r"(?i)(\.mrk)?\.json$|\.fcsv$", "", split_ending(path)[0])
    return re.sub(r"(?i)\.(nii(\.gz)?|nrrd|mha|png|jpe?g|tiff?)(?=$|[-_])", "", stem)


def role_and_key(file: Path, folder: Path) -> tuple[str, tuple[str, ...]]:
    """Whether it is an image, a mask or scribbles, and its path without the words that say so."""
    roles, key = {"mask"} if is_segmentation(file) else set(), []
    *folders, _ = file.relative_to(folder).parts
    for part in (*folders, stem_of(file)):
        for role, words in _ROLES.items():
            part, count = re.subn(rf"(?i)(?:^|[-_. ])(?:{words})(?:tr|val)?(?![a-z])", "", part)
            roles |= {role} if count else set()
        key.append(part.strip("-_. "))
    role = next((role for role in _ROLES if role in roles), "image")
    return role, tuple(filter(None, key))


def words_of(*parts: str) -> tuple[str, ...]:
    return tuple(word for part in parts for word in re.split(r"[-_. ]+", part) if word)


def holds_few_values(voxels: np.ndarray) -> bool:
    """Whether an image looks like a mask: mostly zero, with a few other values."""
    flat = voxels.ravel("K")
    sample = flat[:: 1 + 2 * (flat.size // 2**17)]
    return bool(2 * np.count_nonzero(sample) < sample.size) and len(np.unique(sample)) <= 20


def plain(path: Path) -> Path:
    """One spelling for each path. A link is not followed, as it stands for itself in a dataset."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def short(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix() if path.drive == folder.drive else str(path)


def abridged(names: Sequence[str], shown: int = _SHOWN) -> str:
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" if len(names) > shown else "")
