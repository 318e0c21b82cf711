"""The boxes and points that a batch's masks imply (section 6.1.1), along with those that were given."""

import numpy as np

from monai_semiweak.annotations import Kind, Presence, derive
from monai_semiweak.annotations.instances import Instances
from monai_semiweak.annotations.placement import place_all
from monai_semiweak.annotations.targets import Targets


def all_boxes(targets: Targets, include_background: bool = False) -> Instances:
    """The given boxes, and the tight box of each connected component."""
    boxes = [targets.weak.only(Kind.BOX)]
    for image, marks in enumerate(targets.marks_on_cpu):
        implied = [
            Presence(label, Kind.BOX, region, tuple(axis for axis, size in enumerate(region.shape) if size > 1))
            for label, region in derive.boxes(marks, range(not include_background, targets.num_classes))
        ]
        boxes.append(place_all(implied, image, np.eye(marks.ndim + 1), marks.shape))
    return Instances.of(*boxes).to(targets.marks.device)


def all_points(targets: Targets, include_background: bool = False) -> np.ndarray:
    """(B, C, *spatial), true at the given points and at the medoid of each connected component."""
    points = np.zeros(targets.candidates.shape, bool)
    given = targets.weak.only(Kind.POINT)
    positions = np.unravel_index(given.voxels, points.shape[2:])
    points[given.for_each_voxel(given.images), given.for_each_voxel(given.labels), *positions] = True
    for image, marks in enumerate(targets.marks_on_cpu):
        for label, position in derive.points(marks, range(not include_background, targets.num_classes)):
            points[image, label, *position] = True
    return points
