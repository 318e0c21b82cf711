from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np


@dataclass(frozen=True, eq=False)
class Scan:
    """An image on its file's own grid.

    Attributes:
        voxels: (channels, i, j, k). A 2D image has one slice: i is its column, j its row.
        affine: from voxel indices to RAS millimetres; the identity where the file has no geometry.
        source: the file or DICOM folder of the first channel, whose format predictions take.
        fourth_axis: what the first axis of `voxels` was in the file. Many programs keep channels as frames.
        placements: where programs differ on the file's affine, all that they take it to be, with ITK's first.
    """

    voxels: np.ndarray
    affine: np.ndarray
    source: Path | None = None
    fourth_axis: Literal["channels", "colours", "frames"] = "channels"
    placements: tuple[np.ndarray, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.voxels.shape[1:]

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)


def thick_axis(spacing: np.ndarray) -> int | None:
    """The axis whose voxels are clearly longer than the others', if there is one."""
    return int(spacing.argmax()) if spacing.max() > 1.5 * np.median(spacing) else None


def slice_axis(shape: Sequence[int], spacing: np.ndarray) -> int:
    """The axis that people draw on: the only slice's, that of thick slices, or else k."""
    if 1 in shape:
        return max(axis for axis, size in enumerate(shape) if size == 1)
    thick = thick_axis(spacing)
    return 2 if thick is None else thick
