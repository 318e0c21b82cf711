"""The boxes and points that a batch's masks imply (section 6.1.1), along with those that were given."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from monai_semiweak.annotations import Kind, Presence, Region
from monai_semiweak.annotations.instances import Instance, Instances, mask_components
from monai_semiweak.annotations.targets import Targets, place


def all_boxes(targets: Targets, include_background: bool = False) -> Instances:
    """The given boxes, and the tight box of each connected component."""
    shape = targets.marks.shape[1:]
    boxes = [instance for instance in targets.find_weak() if instance.kind is Kind.BOX]
    for component, positions in _components(targets, include_background):
        region = Region(tuple(positions.min(0)), tuple(positions.max(0) + 1))
        box = Presence(component.label, Kind.BOX, region, tuple(np.flatnonzero(np.array(region.shape) > 1)))
        boxes += place(box, component.image, np.eye(len(shape) + 1), shape)
    return Instances.of(boxes).to(targets.marks.device)


def all_points(targets: Targets, include_background: bool = False) -> Tensor:
    """(B, C, *spatial), true at the given points, and at the voxel of each component that is nearest its centroid."""
    points = np.zeros(targets.candidates.shape, bool)
    for instance in targets.find_weak():
        if instance.kind is Kind.POINT:
            points[instance.image, instance.label].flat[instance.voxels] = True
    for component, positions in _components(targets, include_background):
        centre = np.square(positions - positions.mean(0)).sum(1).argmin()
        points[component.image, component.label].flat[component.voxels[centre]] = True
    return torch.as_tensor(points).to(targets.marks.device)


def _components(targets: Targets, include_background: bool) -> Iterator[tuple[Instance, np.ndarray]]:
    """Each component with its voxels' positions, (voxels, axes)."""
    for image, marks in enumerate(targets.marks.cpu().numpy()):
        drawn = marks if include_background else np.where(marks == 0, targets.num_classes, marks)
        for component in mask_components(image, drawn, targets.num_classes):
            yield component, np.stack(np.unravel_index(component.voxels, marks.shape), 1)
