"""Preprocessed cases on disk, mapped into memory only while a patch is read, so data may be larger than memory."""

from __future__ import annotations

import hashlib
import mmap
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from pydantic import BaseModel
from tqdm import tqdm

from monai_semiweak import __version__
from monai_semiweak.annotations import Annotation, Kind, Presence
from monai_semiweak.atomic import atomic, write_text
from monai_semiweak.data.dataset import Case
from monai_semiweak.data.patches.preprocessing import Grid
from monai_semiweak.data.scan import Scan

ANCHORS_PER_CLASS = 128
MAX_THREADS = 4  # Each holds one case in memory.
# Whether boxes count as coarse masks, or the classes whose boxes do.
Filled = bool | tuple[int, ...]
# Such as a `Preprocessing`. Its `repr` must tell it from any that gives other images.
Preprocess = Callable[[Scan], tuple[torch.Tensor, Grid]]


class DiskArray(BaseModel, frozen=True):
    name: str
    shape: tuple[int, ...]
    dtype: str

    @classmethod
    def write(cls, path: Path, array: np.ndarray) -> DiskArray:
        with atomic(path, durable=False) as file:
            file.write_bytes(np.ascontiguousarray(array).data)
        return cls(name=path.name, shape=array.shape, dtype=array.dtype.str)

    def read(self, folder: Path) -> np.ndarray:
        # np.memmap takes several times as long to open a file, and a batch opens dozens.
        with (folder / self.name).open("rb", buffering=0) as file:
            return np.ndarray(self.shape, self.dtype, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))

    def is_whole(self, folder: Path) -> bool:
        path = folder / self.name
        return path.is_file() and path.stat().st_size == np.prod(self.shape) * np.dtype(self.dtype).itemsize


class StoredCase(BaseModel, frozen=True):
    """What is stored of one case. `anchors` are rows of (class, voxel) where a mask was drawn."""

    image: DiskArray
    index: DiskArray | None
    anchors: DiskArray | None
    table: list[list[bool]]
    presences: tuple[Presence, ...]


@dataclass(frozen=True, eq=False)
class CachedCase:
    name: str
    folder: Path
    stored: StoredCase

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.image.shape[1:]

    @property
    def annotated(self) -> bool:
        return self.stored.index is not None

    @property
    def image(self) -> np.ndarray:
        return self.stored.image.read(self.folder)

    @property
    def annotation(self) -> Annotation:
        if self.stored.index is None:
            return Annotation.unlabelled(self.shape, len(self.stored.table[0]))
        return Annotation(self.stored.index.read(self.folder), np.array(self.stored.table), self.stored.presences)

    @property
    def anchors(self) -> np.ndarray:
        return np.array(self.stored.anchors.read(self.folder)) if self.stored.anchors else np.empty((0, 4), np.int32)


def cache_cases(
    cases: Sequence[Case], preprocessing: Preprocess, folder: Path, *, fill_boxes: Filled = False
) -> list[CachedCase]:
    prepare = partial(cache_case, preprocessing=preprocessing, folder=folder, fill_boxes=fill_boxes)
    with ThreadPoolExecutor(min(torch.get_num_threads(), MAX_THREADS)) as pool:
        return list(tqdm(pool.map(prepare, cases), "Preparing", len(cases), leave=False, disable=None))


def cache_case(case: Case, preprocessing: Preprocess, folder: Path, *, fill_boxes: Filled = False) -> CachedCase:
    """The case from the cache, prepared first unless its files and these settings are the same as last time."""
    identity = (__version__, case.name, case.signature or uuid.uuid4(), preprocessing, fill_boxes)
    path = folder / f"{hashlib.sha256(repr(identity).encode()).hexdigest()[:32]}.json"
    if path.is_file():
        stored = StoredCase.model_validate_json(path.read_bytes())
        if all(array.is_whole(folder) for array in (stored.image, stored.index, stored.anchors) if array):
            path.touch()  # for `drop_unused`
            return CachedCase(case.name, folder, stored)

    scan, annotation = case.load()
    image, grid = preprocessing(scan)
    index = anchors = None
    if annotation.presences or (annotation.index != annotation.num_classes).any():
        if fill_boxes:
            annotation = annotation.with_filled_boxes(None if fill_boxes is True else fill_boxes)
        annotation = grid.annotation(annotation)
        index, anchors = _write_annotation(annotation, path)
    voxels = DiskArray.write(path.with_suffix(".image"), image.numpy())
    table = annotation.table.tolist()
    stored = StoredCase(image=voxels, index=index, anchors=anchors, table=table, presences=annotation.presences)
    write_text(path, stored.model_dump_json())
    return CachedCase(case.name, folder, stored)


def drop_unused(folder: Path, since: float) -> None:
    """Delete the cases that were last asked for before this time, such as those whose annotation has changed."""
    used = {path.stem for path in folder.glob("*.json") if path.stat().st_mtime >= since}
    for path in list(folder.glob("*")):
        if path.stem not in used:
            path.unlink()


def reannotated(case: CachedCase, annotation: Annotation, path: Path) -> CachedCase:
    """The case's image with other annotation on its grid, which is stored under `path` with various suffixes."""
    index, anchors = _write_annotation(annotation, path)
    image = case.stored.image.model_copy(update={"name": str((case.folder / case.stored.image.name).absolute())})
    table = annotation.table.tolist()
    stored = StoredCase(image=image, index=index, anchors=anchors, table=table, presences=annotation.presences)
    return CachedCase(case.name, path.parent, stored)


def _write_annotation(annotation: Annotation, path: Path) -> tuple[DiskArray, DiskArray | None]:
    index = DiskArray.write(path.with_suffix(".index"), annotation.index)
    if Kind.MASK not in annotation.kinds:
        return index, None
    drawn = np.where(annotation.drawn, annotation.index, annotation.num_classes)
    return index, DiskArray.write(path.with_suffix(".anchors"), draw_anchors(drawn, annotation.num_classes))


def draw_anchors(labels: np.ndarray, num_classes: int) -> np.ndarray:
    """Rows of (class, voxel): equally many voxels of each class that a label map holds, for patches to centre on."""
    rng, rows = np.random.default_rng(0), [np.empty((0, 4), np.int32)]
    for label in range(num_classes):
        per_slice = np.array([np.count_nonzero(one == label) for one in labels])
        if per_slice.any():
            # Slices count equally, so that the small ends of a structure are seen as often as its middle.
            slices, counts = np.unique(rng.choice(np.flatnonzero(per_slice), ANCHORS_PER_CLASS), return_counts=True)
            for depth, count in zip(slices, counts):
                voxels = np.unravel_index(rng.choice(np.flatnonzero(labels[depth] == label), count), labels.shape[1:])
                rows.append(np.column_stack([np.full(count, label), np.full(count, depth), *voxels]).astype(np.int32))
    return np.concatenate(rows)
