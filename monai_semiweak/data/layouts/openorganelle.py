"""OpenOrganelle's annotated crops, in the N5 containers that come with Heinrich et al. 2021: one for each cell."""

from __future__ import annotations

import hashlib
import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from monai_semiweak.annotations import Annotation
from monai_semiweak.data.dataset import Case, Classes, Dataset
from monai_semiweak.data.formats.guards import check_size, reading
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError

# The download has the first of each, and its publisher describes the second.
RAW, CROPS = ("volumes/raw/s0", "volumes/raw"), ("volumes/groundtruth/0003", "volumes/labels/0003")
LABELS = "labels/all"
# The published label values that each class merges (appendix C.4).
MERGED = {
    "extracellular space": (1,),
    "plasma membrane": (2,),
    "mitochondria": (3, 4, 5),
    "vesicle": (8, 9),
    "multivesicular bodies": (10, 11),
    "lysosome": (12, 13),
    "endoplasmic reticulum": (16, 17, 18, 19),
    "nucleus": (24, 25, 26, 27, 28, 29, 37),
    "nuclear envelope": (20, 21, 22, 23),
    "microtubule": (30, 36),
    "cytosol": (35,),
}
# Classes that fewer than three of a cell's crops hold (figure A5). The thesis's main cell is first.
TOO_RARE = {
    "hela-2": (),
    "hela-3": ("lysosome",),
    "macrophage-2": ("mitochondria", "nuclear envelope", "microtubule"),
    "jurkat-1": ("plasma membrane", "lysosome", "nuclear envelope"),
}
LAST_LABEL = 74
# Offsets count the image's voxels as 4 nm along every axis, whatever their true size. Labels are twice as fine.
NANOMETRES, FINER = 4, 2


def cells_in(folder: Path) -> dict[str, Path]:
    places = (above + crops for above in ("", "*/", "*/*/") for crops in CROPS)
    found = sorted(crops.parents[2] for place in places for crops in folder.glob(place))
    cells = {path.resolve().name.lower().removeprefix("jrc_").removesuffix(".n5"): path for path in found}
    return {name: cells[name] for name in (*TOO_RARE, *cells) if name in cells}


def read_openorganelle(folder: Path) -> Dataset | None:
    """Each crop is a case. Structures that the thesis leaves out become class 0, `other`, which is never scored."""
    cells = cells_in(folder)
    if len(cells) > 1:
        raise InputError(f"{folder} holds the cells {', '.join(cells)}, whose classes differ. Give one cell's folder.")
    if not cells:
        return None
    [(cell, container)] = cells.items()
    names = ("other", *(name for name in MERGED if name not in TOO_RARE.get(cell, ())))
    crops = sorted(crop for crop in _first(container, CROPS).iterdir() if crop.name.lower().startswith("crop"))
    if not crops:
        raise InputError(f"{_first(container, CROPS)} holds no crops. Download it again.")
    cases = (
        Case(crop.name, partial(_load, container, crop, names), crop.name, _signature(crop, names)) for crop in crops
    )
    return Dataset(Classes(names, tuple(range(len(names)))), ("EM",), tuple(cases))


def _first(container: Path, places: tuple[str, ...]) -> Path:
    return next((container / place for place in places if (container / place).is_dir()), container / places[0])


def _load(container: Path, crop: Path, names: tuple[str, ...]) -> tuple[Scan, Annotation]:
    with reading(crop / LABELS):
        offset = json.loads((crop / LABELS / "attributes.json").read_bytes())["offset"]
        fine = _open(crop / LABELS)
        check_size(crop, fine.shape)
        # Labels are stored in eight bytes each. The largest values, which mean unknown, stay the largest in one.
        published = fine[::FINER, ::FINER, ::FINER].astype(np.uint8).read().result()
    with reading(raw := _first(container, RAW)):
        start = [round(nanometres / NANOMETRES) for nanometres in offset]
        window = tuple(slice(first, first + size) for first, size in zip(start, published.shape))
        voxels = _open(raw, fill_missing_data_reads=False)[window].read().result()

    classes = np.full(256, len(names), np.uint8)
    classes[1 : LAST_LABEL + 1] = 0
    for number, name in enumerate(names[1:], 1):
        classes[list(MERGED[name])] = number
    affine = np.diag([NANOMETRES * 1e-6] * 3 + [1])
    return Scan(voxels[None], affine), Annotation.from_labels(classes[published], len(names))


def _open(array: Path, **options: Any) -> Any:
    try:
        import tensorstore
    except ImportError:
        raise InputError("reading OpenOrganelle needs: pip install 'monai_semiweak[openorganelle]'") from None
    spec = {"driver": "n5", "kvstore": {"driver": "file", "path": str(array.absolute())}, **options}
    return tensorstore.open(spec, read=True).result()


def _signature(crop: Path, names: tuple[str, ...]) -> str:
    states = [(file, (state := file.stat()).st_size, state.st_mtime_ns) for file in sorted(crop.resolve().rglob("*"))]
    return hashlib.sha256(repr((names, states)).encode()).hexdigest()
