"""Later work on a case, such as slices submitted in 3D Slicer, which replaces whatever else is said where it lies."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from monai_semiweak.annotations import Annotation, Kind, Presence
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import read_labels
from monai_semiweak.data.manifest.classes import class_number, numbered
from monai_semiweak.data.manifest.entry import Overrides
from monai_semiweak.data.scan import Scan


def overridden(annotation: Annotation, overrides: Overrides, scan: Scan, classes: Classes) -> Annotation:
    own = numbered(overrides.classes, classes.background)
    numbers = [0 if n not in own.foreground else class_number(name, classes) for n, name in enumerate(own.names)]
    labels = read_labels(overrides.file, scan, own, [min(0, *own.values) - 1])
    said = labels < len(own)
    index = np.where(said, np.array([*numbers, 0], annotation.index.dtype)[labels], annotation.index)

    def stands(presence: Presence) -> bool:
        key = presence.region.key
        return not said[key].any() or (
            presence.kind is not Kind.POINT and annotation.table[index[key], presence.label].any()
        )

    # An outline may stop short of a box's side, so a box that one crosses is tight no longer.
    presences = (replace(one, tight_axes=()) if said[one.region.key].any() else one for one in annotation.presences)
    return replace(annotation, index=index, presences=tuple(filter(stands, presences)))
