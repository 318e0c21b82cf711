"""What the planner needs to know of each case, gathered while the data is checked."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch.nn import functional as F

from monai_semiweak.annotations import Annotation, Kind
from monai_semiweak.annotations.coverage import regions_of
from monai_semiweak.data.dataset import Case
from monai_semiweak.data.preprocessing import Preprocessing, thin_out
from monai_semiweak.data.scan import Scan

THUMBNAIL = 6


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """Axes are in the model's order, slices first.

    Attributes:
        intensities: a sample, (channels, n).
        marked_intensities: the same, of voxels marked as a structure.
        thumbnail: the first channel at a few voxels a side, standardised.
        centres: (C, 3), where each class was marked, from -0.5 to 0.5 across the image; NaN if it was not.
        widths: (C,), in millimetres, the root of the area that each class has in a slice; NaN likewise.
        labelled_shapes: the sizes of the regions that have image-level labels and nothing stronger.
        scribbled: for each class that was marked, whether its marks stop short of its edge.
        background_voxels: how many are marked as the first class.
        dense: whether every voxel's class is known.
    """

    shape: tuple[int, ...]
    spacing: np.ndarray
    intensities: np.ndarray
    marked_intensities: np.ndarray
    thumbnail: np.ndarray
    centres: np.ndarray
    widths: np.ndarray
    kinds: frozenset[Kind]
    labelled_shapes: tuple[tuple[int, ...], ...]
    scribbled: tuple[bool, ...]
    background_voxels: int
    dense: bool


def fingerprint(case: Case, scan: Scan, annotation: Annotation) -> Fingerprint:
    grid = Preprocessing((), thick_axis_first=True).grid(scan.affine, scan.shape)
    spacing, annotation = scan.spacing[list(grid.axes)], grid.annotation(annotation)
    channels = [grid.orient(channel) for channel in scan.voxels]

    sparse = channels[0][tuple(slice(None, None, max(size // 48, 1)) for size in grid.shape)]
    thumbnail = F.adaptive_avg_pool3d(torch.from_numpy(sparse.astype(np.float32))[None], THUMBNAIL)[0].numpy()

    count = annotation.num_classes
    centres, widths = np.full((count, 3), np.nan), np.full(count, np.nan)
    marked, scribbled = [np.empty((len(channels), 0), np.float32)], []
    for label in range(1, count) if Kind.MASK in annotation.kinds else ():
        mask = annotation.index == label
        if volume := np.count_nonzero(mask):
            extents = [np.flatnonzero(mask.any(others)) for others in ((1, 2), (0, 2), (0, 1))]
            centres[label] = [(extent.mean() + 0.5) / size - 0.5 for extent, size in zip(extents, grid.shape)]
            # Annotated slices may lie along any axis: it is the one that the fewest are needed along.
            across = int(np.argmin([len(extent) for extent in extents]))
            widths[label] = np.sqrt(volume / len(extents[across]) * spacing.prod() / spacing[across])
            scribbled.append(_is_scribbled(annotation.slice(across, extents[across][len(extents[across]) // 2]), label))
            box = tuple(slice(extent[0], extent[-1] + 1) for extent in extents)
            marked.append(np.stack([thin_out(channel[box][mask[box]], 500) for channel in channels]))

    regions = regions_of(annotation.presences, Kind.IMAGE)
    return Fingerprint(
        shape=grid.shape,
        spacing=spacing,
        intensities=np.stack([thin_out(channel, 4000) for channel in channels]),
        marked_intensities=np.concatenate(marked, 1),
        thumbnail=(thumbnail - thumbnail.mean()) / (thumbnail.std() or 1),
        centres=centres,
        widths=widths,
        kinds=annotation.kinds - (set() if regions else {Kind.IMAGE}),
        labelled_shapes=tuple({region.shape for region in regions}),
        scribbled=tuple(scribbled),
        background_voxels=int(np.count_nonzero(annotation.index == 0)),
        dense=bool(annotation.index.max() < count),
    )


def _is_scribbled(plane: Annotation, label: int) -> bool:
    """Whether most of what borders the class's marks may still be that class."""
    mask = plane.index == label
    rim = plane.table[plane.index[ndimage.binary_dilation(mask) & ~mask], label]
    return bool(2 * rim.sum() > len(rim))
