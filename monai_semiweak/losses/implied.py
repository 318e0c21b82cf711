"""The boxes and points that a batch's masks imply (section 6.1.1), along with those that were given."""

import numpy as np

from monai_semiweak.annotations import Kind, Presence, derive
from monai_semiweak.annotations.instances import Instances
from monai_semiweak.annotations.placement import place_all
from monai_semiweak.annotations.targets import Targets


def all_boxes(targets: Targets, include_background: bool = False) -> Instances:
    """The given boxes, and the tight box of each connected component."""
    boxes, images, shape = [], [], targets.marks.shape[1:]
    for image, marks in enumerate(targets.marks_on_cpu):
        for label, region in derive.boxes(marks, range(not include_background, targets.num_classes)):
            tight_axes = tuple(axis for axis, size in enumerate(region.shape) if size > 1)
            boxes.append(Presence(label, Kind.BOX, region, tight_axes))
            images.append(image)
    implied = place_all(boxes, np.array(images), np.eye(len(shape) + 1), shape)
    return Instances.of(targets.weak.only(Kind.BOX), implied).to(targets.marks.device)


def all_points(targets: Targets, include_background: bool = False) -> np.ndarray:
    """(B, C, *spatial), true at the given points and at the medoid of each connected component."""
    points = np.zeros(targets.candidates.shape, bool)
    points[targets.weak.points(points.shape[2:])] = True
    for image, marks in enumerate(targets.marks_on_cpu):
        for label, position in derive.points(marks, range(not include_background, targets.num_classes)):
            points[image, label, *position] = True
    return points
