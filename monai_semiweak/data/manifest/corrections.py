"""What a person has changed in a model's prediction. Only that is annotation."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy import ndimage

from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats.provenance import digest_in
from monai_semiweak.data.manifest.painted import occupied_slices, painted_slices
from monai_semiweak.data.originals import Original, as_label_file
from monai_semiweak.data.scan import Scan, slice_axis
from monai_semiweak.errors import InputError

# Slices along another axis than the usual one must be this many times fewer to explain the changes better.
UNUSUAL = 3
# A copy of a prediction keeps this share of its structures exactly, and paint on this share of its slices.
KEPT, FILLED = 0.2, 2 / 3


@dataclass(frozen=True, eq=False)
class Changes:
    """A label file against the prediction `original`, both as class numbers. `proven` is by the file's own header."""

    labels: np.ndarray
    original: np.ndarray
    scan: Scan
    classes: Classes
    proven: bool

    @cached_property
    def islands(self) -> np.ndarray:
        """Whole pieces that were removed or relabelled. One click does that, with no look at each of their slices."""
        original = self.original.T  # transposed, scipy walks the voxels in the order of their memory
        changed, found = original != self.labels.T, np.zeros(original.shape, bool)
        for box in ndimage.find_objects(changed.view(np.uint8)):
            around = tuple(slice(max(part.start - 1, 0), part.stop + 1) for part in box)
            pieces, _ = ndimage.label(self._structure(original[around]), np.ones((3, 3, 3)))
            touched = set(np.unique(pieces[~changed[around]]).tolist())
            boxes = enumerate(ndimage.find_objects(pieces), 1)
            whole = [n for n, key in boxes if n not in touched and min(pieces[key].shape) > 2]
            found[around] = np.isin(pieces, whole)
        return found.T

    @cached_property
    def slices(self) -> dict[int, list[int]]:
        """By axis, the slices that were drawn on."""
        changed = (self.labels != self.original) & ~self.islands
        usual, spans = slice_axis(changed.shape, self.scan.spacing), [occupied_slices(changed, a) for a in range(3)]
        if not spans[0]:
            return {}
        axis = min(range(3), key=lambda a: (len(spans[a]) * (1 if a == usual else UNUSUAL), a != usual))
        crossing = painted_slices(changed, self.scan.spacing)
        if len(crossing) > 1 and sum(map(len, crossing.values())) < len(spans[axis]):
            return crossing
        return {axis: spans[axis]}

    @cached_property
    def is_copy(self) -> bool:
        """Whether the file began as this prediction. Editors may drop the header, but no hand matches a model."""
        if self.proven:
            return True
        painted, predicted = self._structure(self.labels), self._structure(self.original) & ~self.islands
        if not painted.any() or np.count_nonzero(painted & ~self.where(self.slices)) < KEPT * painted.sum():
            return False
        return all(len(occupied_slices(painted, a)) > FILLED * len(occupied_slices(predicted, a)) for a in range(3))

    def vouched_slices(self) -> dict[int, list[int]]:
        """In a file that was drawn anew, a slice with no paint was not emptied, but never looked at."""
        painted = self._structure(self.labels)
        if self.is_copy or not painted.any():
            return self.slices
        return {a: sorted({*indices} & {*occupied_slices(painted, a)}) for a, indices in self.slices.items()}

    def where(self, slices: dict[int, list[int]]) -> np.ndarray:
        found = self.islands.copy("K")
        for axis, indices in slices.items():
            np.moveaxis(found, axis, 0)[indices] = True
        return found

    def _structure(self, labels: np.ndarray) -> np.ndarray:
        return (labels >= self.classes.foreground.start) & (labels < len(self.classes))


def find_changes(
    file: Path, originals: Sequence[Original], read: Callable[[Path], np.ndarray], scan: Scan, classes: Classes
) -> Changes | None:
    """Against the prediction that the file's header names, or else the nearest. None if that is not at hand."""
    if not originals:
        return None
    labels, digest = read(file), digest_in(file)

    def candidates() -> Iterator[Changes]:
        for original in originals:
            # Another model's prediction may have other classes.
            with as_label_file(original.file) as copy, suppress(InputError):
                if digest is None or digest == digest_in(copy):
                    yield Changes(labels, read(copy), scan, classes, proven=digest is not None)

    return min(candidates(), key=lambda found: np.count_nonzero(found.original != labels), default=None)
