"""What the planner needs to know of each case, gathered while the data is checked."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from nibabel.orientations import io_orientation
from scipy import ndimage
from torch.nn import functional as F

from monai_semiweak.annotations import Annotation, Kind
from monai_semiweak.annotations.coverage import regions_of
from monai_semiweak.data.dataset import Case
from monai_semiweak.data.patches.preprocessing import Preprocessing, thin_out
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine.inference.review.traits import Traits

THUMBNAIL = 6
MEASURED_SLICES = 3


@dataclass(frozen=True, eq=False)
class Structure:
    """One class in one case.

    Attributes:
        kind: the strongest kind of annotation that it has.
        centre: where it was annotated, from -0.5 to 0.5 across the image. NaN for an image-level label.
        thickness: in millimetres, within a slice. NaN for a point or an image-level label.
        intensities: a sample of its voxels, (channels, n).
        length: in millimetres, the longer side of the box around it within a slice.
        pieces: its connected components in a slice.
        outlined: whether the annotation shows where it ends. A scribble does not, nor a box that is not exhaustive.
    """

    kind: Kind
    centre: np.ndarray
    thickness: float
    intensities: np.ndarray
    length: float = 0
    pieces: int = 1
    outlined: bool = False


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """Axes are in the model's order, slices first.

    Attributes:
        orientation: the anatomical direction of each axis.
        intensities: a sample, (channels, n).
        thumbnail: the first channel at a few voxels a side, standardised.
        structures: by class, those that the annotation shows.
        annotated_slices: along each axis, how many slices hold annotation.
        labelled_shapes: the sizes of the regions that have image-level labels and nothing stronger.
        dense: whether every voxel's class is known.
        file_grid: the affine and the shape of the scan's own file.
    """

    shape: tuple[int, ...]
    spacing: np.ndarray
    orientation: str
    intensities: np.ndarray
    thumbnail: np.ndarray
    structures: dict[int, Structure]
    annotated_slices: np.ndarray
    kinds: frozenset[Kind]
    labelled_shapes: tuple[tuple[int, ...], ...]
    dense: bool
    traits: Traits
    file_grid: tuple[np.ndarray, tuple[int, ...]]

    def with_first_axis(self, first: int) -> Fingerprint:
        axes = sorted(range(3), key=lambda axis: axis != first)
        return replace(
            self,
            shape=tuple(self.shape[axis] for axis in axes),
            spacing=self.spacing[axes],
            orientation="".join(self.orientation[axis] for axis in axes),
            thumbnail=self.thumbnail.transpose(axes),
            structures={label: replace(one, centre=one.centre[axes]) for label, one in self.structures.items()},
            annotated_slices=self.annotated_slices[axes],
            labelled_shapes=tuple(tuple(shape[axis] for axis in axes) for shape in self.labelled_shapes),
        )


def fingerprint(case: Case, scan: Scan, annotation: Annotation) -> Fingerprint:
    grid = Preprocessing((), thick_axis_first=True).grid(scan.affine, scan.shape)
    spacing, annotation = scan.spacing[list(grid.axes)], grid.annotation(annotation)
    channels = [grid.orient(channel) for channel in scan.voxels]

    sparse = channels[0][tuple(slice(None, None, max(size // 48, 1)) for size in grid.shape)]
    thumbnail = F.adaptive_avg_pool3d(torch.from_numpy(sparse.astype(np.float32))[None], THUMBNAIL)[0].numpy()
    regions, directions = regions_of(annotation.presences, Kind.IMAGE), io_orientation(scan.affine)[:, 0]
    return Fingerprint(
        shape=grid.shape,
        spacing=spacing,
        orientation="".join("RAS"[int(directions[axis])] for axis in grid.axes),
        intensities=np.stack([thin_out(channel, 4000) for channel in channels]),
        thumbnail=(thumbnail - thumbnail.mean()) / (thumbnail.std() or 1),
        structures=_structures(annotation, channels, spacing),
        annotated_slices=_annotated_slices(annotation),
        kinds=annotation.kinds - (set() if regions else {Kind.IMAGE}),
        labelled_shapes=tuple({region.shape for region in regions}),
        dense=bool(annotation.index.max() < annotation.num_classes),
        traits=Traits.of(scan),
        file_grid=(scan.affine, scan.shape),
    )


def _annotated_slices(annotation: Annotation) -> np.ndarray:
    # Beside a mask, weaker annotation may narrow down every voxel.
    mixed = annotation.presences and Kind.MASK in annotation.kinds
    marked = annotation.drawn if mixed else annotation.index != annotation.num_classes
    return np.array([len(extent) for extent in _extents(marked)])


def _structures(annotation: Annotation, channels: list[np.ndarray], spacing: np.ndarray) -> dict[int, Structure]:
    nowhere = Structure(Kind.IMAGE, np.full(3, np.nan), np.nan, np.empty((len(channels), 0), np.float32))
    found = {presence.label: nowhere for presence in annotation.presences}
    drawn = annotation.drawn if Kind.MASK in annotation.kinds else None
    for label in range(annotation.num_classes):
        if drawn is not None and (mask := drawn & (annotation.index == label)).any():
            found[label] = _measure(Kind.MASK, mask, label, annotation, channels, spacing)
            continue
        for kind in Kind.BOX, Kind.POINT:
            if regions := [one.region for one in annotation.presences if (one.label, one.kind) == (label, kind)]:
                mask = np.zeros(annotation.shape, bool)
                for region in regions:
                    mask[region.key] = True
                found[label] = _measure(kind, mask, label, annotation, channels, spacing)
                break
    return found


def _measure(
    kind: Kind, mask: np.ndarray, label: int, annotation: Annotation, channels: list[np.ndarray], spacing: np.ndarray
) -> Structure:
    extents = _extents(mask)
    box = tuple(slice(extent[0], extent[-1] + 1) for extent in extents)
    # Annotated slices may lie along any axis: it is the one that the fewest are needed along.
    across = int(np.argmin([len(extent) for extent in extents]))
    slices = np.unique(
        extents[across][len(extents[across]) * np.arange(1, 1 + MEASURED_SLICES) // (1 + MEASURED_SLICES)]
    )
    planes = np.moveaxis(mask[box], across, 0)[slices - extents[across][0]]
    middle = slices[len(slices) // 2]
    return Structure(
        kind,
        centre=np.array([(extent.mean() + 0.5) / size - 0.5 for extent, size in zip(extents, mask.shape)]),
        thickness=np.nan if kind is Kind.POINT else _thickness(planes, np.delete(spacing, across)),
        intensities=np.stack([thin_out(channel[box][mask[box]], 500) for channel in channels]),
        length=float((planes.shape[1:] * np.delete(spacing, across)).max()),
        pieces=ndimage.label(planes[len(planes) // 2], np.ones((3, 3)))[1],
        outlined=kind is not Kind.POINT
        and _is_outlined(mask.take(middle, across), annotation.slice(across, middle), label),
    )


def _extents(mask: np.ndarray) -> list[np.ndarray]:
    """Along each axis, the slices that hold any of it."""
    flat = np.asarray(mask.any(0))
    return [np.flatnonzero(found) for found in (mask.any((1, 2)), flat.any(1), flat.any(0))]


def _thickness(planes: np.ndarray, spacing: np.ndarray) -> float:
    """The diameter of the largest disc that fits, on the typical one of these slices."""
    step = max(min(planes.shape[1:]) // 128, 1)  # A large structure need not be measured to the voxel.
    distances = (ndimage.distance_transform_edt(np.pad(one[::step, ::step], 1), spacing * step) for one in planes)
    return float(np.median([2 * distance.max() - spacing.min() for distance in distances]).clip(0))


def _is_outlined(mask: np.ndarray, plane: Annotation, label: int) -> bool:
    """Whether most of what borders the mask is known not to be that class."""
    rim = plane.table[plane.index[ndimage.binary_dilation(mask) & ~mask], label]
    return bool(2 * rim.sum() <= len(rim))


def structures_of(cases: Sequence[Fingerprint], classes: Iterable[int]) -> dict[int, list[Structure]]:
    """By class, its structures in all cases. A class that is shown nowhere is left out."""
    found = {label: [case.structures[label] for case in cases if label in case.structures] for label in classes}
    return {label: structures for label, structures in found.items() if structures}


def best_annotated(cases: Sequence[Fingerprint], classes: Iterable[int]) -> dict[int, list[Structure]]:
    """By class, the structures that have the strongest kind of annotation that the class has anywhere."""
    by_class = structures_of(cases, classes)
    strongest = {label: Kind.strongest(one.kind for one in seen) for label, seen in by_class.items()}
    return {label: [one for one in seen if one.kind is strongest[label]] for label, seen in by_class.items()}


def drawn_cases(cases: Sequence[Fingerprint]) -> Sequence[Fingerprint]:
    """Those with masks, slices or scribbles, or all if none has any."""
    return [case for case in cases if Kind.MASK in case.kinds] or cases
