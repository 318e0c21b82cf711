"""Where Slicer shows a scan's voxels. That depends on how the scan was opened, and on Slicer's version."""

from __future__ import annotations

import hashlib
import itertools
from pathlib import Path

import numpy as np

from monai_semiweak.data.formats import is_segmentation, read_label_map
from monai_semiweak.data.formats.folders import is_picture
from monai_semiweak.data.formats.grids import corners, is_sheared, mapped, on_lattice, viewer_affine
from monai_semiweak.data.scan import Scan

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def as_served(scan: Scan) -> Scan:
    """The scan as Next Sample gives it. Its axes are at right angles, or Slicer could not save outlines on them."""
    affine = viewer_affine(scan).copy()
    if is_sheared(affine):
        turn, steps = np.linalg.qr(affine[:3, :3])
        affine[:3, :3] = turn * steps.diagonal()
    return Scan(scan.voxels, affine)


def is_left_handed(view: Scan) -> bool:
    """Slicer 5.8 and later reverse the k axis of such a volume as they load it, and earlier versions do not."""
    return view.shape[2] > 1 and bool(np.linalg.det(view.affine) < 0)


def with_k_reversed(view: Scan) -> Scan:
    """The same voxels in the same places, counted from the other end."""
    reversal = np.diag([1.0, 1, -1, 1])
    reversal[2, 3] = view.shape[2] - 1
    return Scan(view.voxels[..., ::-1], view.affine @ reversal)


def as_uploaded(scan: Scan, upload: Scan) -> Scan | None:
    """The scan where Slicer shows it, if that is what Slicer sent. It may have reversed k, or heeded a dpi."""
    if upload.shape != scan.shape:
        return None
    sent, channels = upload.voxels[0], scan.voxels
    if len(upload.voxels) >= len(scan.voxels) == 3:  # JPEG's decoders agree on brightness, but not on colour
        sent, channels = np.tensordot(_LUMA, upload.voxels[:3], 1), np.tensordot(_LUMA, scan.voxels, 1)[None]
    ways = [(sent, upload.affine), (sent[..., ::-1], with_k_reversed(upload).affine)]
    if np.linalg.det(upload.affine) * np.linalg.det(viewer_affine(scan)) < 0:
        ways.reverse()
    for (voxels, affine), channel in itertools.product(ways, channels):
        # Programs differ a little in how they scale and decode voxels.
        tolerance = (float(channel.max()) - float(channel.min())) / 20
        if all(np.abs(one.astype(np.float32) - other).max() <= tolerance for one, other in zip(voxels.T, channel.T)):
            return Scan(scan.voxels, affine)
    return None


def thumbnail(scan: Scan) -> Scan:
    """Enough to tell most scans apart, and small enough to keep one for each."""
    i, j = (slice(None, None, max(size // 8, 1)) for size in scan.shape[:2])
    return Scan(scan.voxels[:, i, j].copy(), scan.affine)


def fingerprint(scan: Scan) -> str:
    """Tells one scan's voxels from another's, by a sixteenth of them."""
    sample = np.ascontiguousarray(scan.voxels[:, ::4, ::4].T, np.float32)
    return hashlib.sha256(repr(scan.shape).encode() + sample.tobytes()).hexdigest()


class LabelGrid:
    """Slicer exports outlines on the very grid of the scan that they were drawn on."""

    def __init__(self, path: Path) -> None:
        labels = read_label_map(path)
        self.shape, self.affine, self.cropped = labels.shape, viewer_affine(labels), is_segmentation(path)

    def fits(self, shape: tuple[int, ...], affine: np.ndarray) -> bool:
        matrix = np.linalg.solve(affine, self.affine)
        if 1 == self.shape[2] == shape[2]:
            matrix[:3, 2] = 0, 0, 1  # in one plane, thickness means nothing
        voxels = np.rint(mapped(matrix, corners(self.shape)))
        covers = not voxels.min(0).any() and tuple(voxels.max(0) + 1) == tuple(shape)
        return on_lattice(matrix, self.shape) and (self.cropped or covers)

    def on_picture(self, scan: Scan) -> Scan | None:
        """A picture has no spacing but what its viewer makes of a dpi."""
        if not (scan.source and is_picture(scan.source) and self.shape == scan.shape):
            return None
        steps = np.linalg.solve(viewer_affine(scan), self.affine)[:3, :3]
        upright = np.allclose(steps, np.diag(np.abs(steps.diagonal())))
        return Scan(scan.voxels, self.affine) if upright else None
