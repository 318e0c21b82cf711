"""What the network sees of a scan: slices or volumes, at which spacing, and in patches of which size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monai_semiweak.engine.planning.fingerprint import Fingerprint, Structure, best_annotated, drawn_cases

# Slices this many times thicker than their pixels share too little for 3D kernels to pay. Where only some slices are
# annotated, it is enough that the network would not downsample across them from its first level on.
THICK_SLICES, THICK_ANNOTATED_SLICES = 3, 2
LEAST_SLICES = 8
# A 3D network learns slowly. Below this many scans' worth of patches for each class, a 2D one gets further.
SCANS_A_CLASS = 50
# A patch should show a whole slice, so that place can tell structures apart. Of a volume, this share of each side.
SPAN = {2: 1.0, 3: 0.4}
# Spacing may grow until the thinnest class is this many voxels thick. It may grow further, down to the second number,
# while a patch does not show the longest class with its surroundings, which is this many times its length.
VOXELS_ACROSS, LEAST_VOXELS_ACROSS, SURROUNDINGS = 8, 4, 1.5
# A class with this many pieces in a slice is not told by its place, and coarser voxels would merge its neighbours.
SCATTERED = 10


@dataclass(frozen=True, eq=False)
class Scans:
    """The typical scan, in millimetres.

    Attributes:
        thinnest: the thickness of the thinnest class, or 0 where it is unknown or no detail may be lost.
        longest: how far the largest class reaches within a slice.
        in_slices: whether annotation comes as some of the slices along the first axis.
        in_place: whether every class lies in about the same place in each scan.
    """

    spacing: np.ndarray
    extent: np.ndarray
    thinnest: float
    longest: float
    in_slices: bool
    in_place: bool

    @classmethod
    def of(cls, cases: Sequence[Fingerprint], classes: Sequence[int]) -> "Scans":
        by_class = best_annotated(cases, classes).values()
        extent = np.median([case.spacing * case.shape for case in cases], 0)
        return cls(
            spacing=np.median([case.spacing for case in cases], 0),
            extent=extent,
            thinnest=min(map(_thickness, by_class), default=0),
            longest=max((float(np.median([one.length for one in seen])) for seen in by_class), default=0),
            in_slices=annotated_axis(cases) == 0,
            in_place=all(_stays_in_place(seen, extent) for seen in by_class),
        )

    @property
    def anisotropy(self) -> float:
        return float(self.spacing[0] / self.spacing[1:].max())

    @property
    def slices(self) -> float:
        return float(self.extent[0] / self.spacing[0])

    @property
    def runs_through_slices(self) -> bool:
        """Whether even the thinnest class can be expected on several slices in a row."""
        return bool(self.slices > 1 and 2 * self.spacing[0] < self.thinnest)

    def dims(self, patch_voxels: float, voxels_a_class: float) -> int:
        """2 or 3, for 3D patches of this size and a budget of so many voxels for each class."""
        if self.slices < LEAST_SLICES or self.anisotropy >= (
            THICK_ANNOTATED_SLICES if self.in_slices else THICK_SLICES
        ):
            return 2
        voxels = (self.extent / self.working_spacing(3, patch_voxels)).prod()
        if voxels <= 2 * patch_voxels:  # Every step sees most of a scan.
            return 3
        # Slices of many scans add up to one volume only where they cut the same thing. Of a lesion that may lie
        # anywhere, a 3D step sees one slice and little of the tissue that it could be mistaken for.
        if self.in_slices and not self.in_place:
            return 2
        return 3 if voxels_a_class >= SCANS_A_CLASS * voxels else 2

    def working_spacing(self, dims: int, patch_voxels: float) -> np.ndarray:
        """The scans' own, made coarser until a patch spans enough of them or the thinnest class would blur."""
        spacing = native = self.spacing[-dims:]
        span = SPAN[dims] * self.extent[-dims:]
        while (span / spacing).prod() > patch_voxels:
            cramped = (SURROUNDINGS * self.longest / spacing).prod() > patch_voxels
            if spacing.min() * 1.02 > self.thinnest / (LEAST_VOXELS_ACROSS if cramped else VOXELS_ACROSS):
                break
            spacing = np.maximum(spacing, spacing.min() * 1.02)
        # Resampling blurs, which a small gain does not repay.
        spacing = spacing if spacing.min() > 1.2 * native.min() else native
        return np.array([float(f"{value:.6g}") for value in spacing])


def annotated_axis(cases: Sequence[Fingerprint]) -> int | None:
    """The axis along which most annotation lies in a few slices, if there is one."""
    votes = np.zeros(4)
    for counts in (case.annotated_slices for case in drawn_cases(cases) if not case.dense):
        fewest, second, _ = np.sort(counts)
        votes[counts.argmin() if 2 * fewest <= second else 3] += fewest > 0
    axis = int(votes.argmax())
    return axis if axis < 3 and votes[axis] > votes.sum() / 2 else None


def fit_patch(
    shape: np.ndarray, spacing: np.ndarray, voxels: float, levels: int
) -> tuple[np.ndarray, tuple[tuple[int, ...], ...], np.ndarray]:
    """The largest patch of at most so many voxels, the network's strides, and what its sizes are multiples of."""
    strides = _strides(_shrink(shape, spacing, voxels, np.ones(len(shape))), spacing, levels)
    unit = np.prod(strides, 0) if strides else np.ones(len(shape), int)
    return _shrink(np.maximum(np.round(shape / unit), 1) * unit, spacing, voxels, unit), strides, unit


def whole(sizes: np.ndarray) -> tuple[int, ...]:
    return tuple(round(size) for size in sizes.tolist())


def is_scattered(structures: Sequence[Structure]) -> bool:
    return bool(np.median([one.pieces for one in structures]) >= SCATTERED)


def _thickness(structures: Sequence[Structure]) -> float:
    measured = [one for one in structures if not np.isnan(one.thickness)]
    if not measured or is_scattered(measured):
        return 0
    return float(np.median([one.thickness for one in measured]))


def _stays_in_place(structures: Sequence[Structure], extent: np.ndarray) -> bool:
    """Whether, within the slice, it typically covers the spot where it lies on average."""
    measured = [one for one in structures if one.length]
    if not measured:
        return True
    centres = np.stack([one.centre[1:] for one in measured]) * extent[1:]
    offset = np.median(np.linalg.norm(centres - centres.mean(0), axis=1))
    return bool(offset <= np.median([one.length for one in measured]) / 2)


def _shrink(size: np.ndarray, spacing: np.ndarray, voxels: float, unit: np.ndarray) -> np.ndarray:
    """Take a unit at a time from the side that is longest in millimetres, until the size is small enough."""
    size = size.copy()
    while size.prod() > voxels:
        axis = np.argmax(size * spacing * (size >= 2 * unit))
        size[axis] -= unit[axis]
    return size


def _strides(patch: np.ndarray, spacing: np.ndarray, levels: int) -> tuple[tuple[int, ...], ...]:
    """Halve each axis while it is long enough, the coarser ones only once the finer have caught up."""
    strides = []
    for _ in range(levels):
        long_enough = patch >= 7
        if not long_enough.any():
            break
        stride = 1 + (long_enough & (spacing < 2 * spacing[long_enough].min()))
        strides.append(whole(stride))
        patch, spacing = patch / stride, spacing * stride
    return tuple(strides)
