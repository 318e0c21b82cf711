"""The structures that a case's boxes and points mark, slice by slice."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from monai_semiweak.annotations import Annotation, Kind, Presence, Region
from monai_semiweak.data.scan import Scan, slice_axis
from monai_semiweak.prompts.outline import Outline

# Only near its middle does a structure fill its 3D box, so only there is the box a fair prompt.
DEPTHS = (1 / 2, 1 / 3, 2 / 3)


@dataclass(frozen=True, eq=False)
class Marked:
    """A box or point on the slice `index` along `axis`, and its possible outlines, the chosen one first."""

    presence: Presence
    axis: int
    index: int
    outlines: tuple[Outline, ...] = ()

    @property
    def label(self) -> int:
        return self.presence.label

    @property
    def is_box(self) -> bool:
        return self.presence.kind is Kind.BOX

    @property
    def region(self) -> Region:
        return flat(self.presence.region, self.axis)


def flat(region: Region, axis: int) -> Region:
    """As seen along this axis."""
    return region.along([other for other in range(3) if other != axis])


def prompts_of(annotation: Annotation) -> list[Presence]:
    """Boxes, and the points that lie in no box of their class."""
    boxes = [one for one in annotation.presences if one.kind is Kind.BOX]
    points = (one for one in annotation.presences if one.kind is Kind.POINT)
    return boxes + [
        one for one in points if not any(box.label == one.label and one.region in box.region for box in boxes)
    ]


def marked_structures(scan: Scan, annotation: Annotation, classes: Collection[int]) -> Iterator[Marked]:
    usual = slice_axis(scan.shape, scan.spacing)
    for presence in prompts_of(annotation):
        if presence.label not in classes:
            continue
        region = presence.region
        # A point has no slice of its own, unless it belongs to one that was clicked throughout.
        drawn_on = [region] if presence.kind is Kind.BOX else [one for _, one in annotation.clicked if region in one]
        thin = [axis for one in drawn_on for axis in np.flatnonzero(np.equal(one.shape, 1)).tolist()]
        axis = thin[0] if thin and usual not in thin else usual
        for index in dict.fromkeys(region.start[axis] + int(depth * region.shape[axis]) for depth in DEPTHS):
            yield Marked(presence, axis, index)


def by_slice(structures: Collection[Marked]) -> dict[tuple[int, int], list[Marked]]:
    found: dict[tuple[int, int], list[Marked]] = {}
    for one in structures:
        found.setdefault((one.axis, one.index), []).append(one)
    return found
