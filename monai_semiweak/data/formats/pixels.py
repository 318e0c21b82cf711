"""From what a picture stores to an image's intensities, or to the values of a mask."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from monai_semiweak.data.formats.dtypes import compact
from monai_semiweak.data.formats.grids import LPS
from monai_semiweak.data.scan import Scan

_WHITE = 0xFFFFFF
_GREY_STEP = 0x010101
_INVERTING = np.arange(255, -1, -1)[:, None]
# By EXIF orientation: whether to swap the stored columns and rows, and then which of the two to reverse.
_UPRIGHT = {2: (0, (0,)), 3: (0, (0, 1)), 4: (0, (1,)), 5: (1, ()), 6: (1, (0,)), 7: (1, (0, 1)), 8: (1, (1,))}


@dataclass(frozen=True, eq=False)
class Pixels:
    """
    Attributes:
        scan: the stored samples, but for those of `alpha`.
        alpha: (i, j, k), or one for each entry of the palette.
        palette: (entries, 3), from 0 to 255.
        bits: of a grey sample, where they are fewer than 8.
        lossy: compression has changed the values.
    """

    scan: Scan
    alpha: np.ndarray | None = None
    palette: np.ndarray | None = None
    bits: int = 8
    lossy: bool = False

    def upright(self, orientation: int, millimetres: tuple[float, ...] = (1, 1)) -> Pixels:
        """As viewers show it. ITK's programs do not turn it, and give a pixel the `millimetres` of its dpi."""
        swap, reverse = _UPRIGHT.get(orientation, (0, ()))

        def turned(array: np.ndarray) -> np.ndarray:
            return np.flip(array.swapaxes(-3, -2) if swap else array, tuple(axis - 3 for axis in reverse)).copy("K")

        if not (swap or reverse) and millimetres == (1, 1):
            return self
        voxels = turned(self.scan.voxels) if swap or reverse else self.scan.voxels
        to_stored = np.eye(4)
        for axis in reverse:
            to_stored[axis, [axis, 3]] = -1, voxels.shape[1 + axis] - 1
        placement = LPS @ np.diag([*millimetres, 1, 1]) @ to_stored[[swap, 1 - swap, 2, 3]]
        alpha = self.alpha if self.alpha is None or self.palette is not None else turned(self.alpha)
        return replace(self, scan=replace(self.scan, voxels=voxels, placements=(placement,)), alpha=alpha)

    def intensities(self) -> Scan:
        if self.palette is None or self._inverts():
            return self.scan
        colours = np.moveaxis(self.palette[self.scan.voxels[0]], -1, 0)
        grey = not np.ptp(self.palette, axis=1).any()
        return replace(
            self.scan, voxels=colours[:1] if grey else colours, fourth_axis="channels" if grey else "colours"
        )

    def mask_readings(self) -> list[Scan]:
        """The ways to read a mask's values, the usual one first: palette indices, grey levels, colours as 0xRRGGBB."""
        stored = self.scan.voxels
        if self.lossy:
            from monai_semiweak.data.formats.lossy_masks import two_levels

            readings = _colour_readings(two_levels(self.intensities()), None)
            readings.append(readings[0] > 0)
        elif self.palette is not None and not self._inverts():
            alpha = None if self.alpha is None else self.alpha[stored[0]]
            readings = [stored, *_colour_readings(self.intensities().voxels, alpha)]
            readings = readings if len(np.unique(stored)) == len(np.unique(readings[-1])) else [stored]
        elif self.bits < 8:
            readings = [stored, stored.astype(np.uint8) * np.uint8(255 // (2**self.bits - 1))]
        elif self.scan.fourth_axis == "colours" or (self.alpha is not None and self.palette is None):
            readings = _colour_readings(stored, self.alpha)
        else:
            readings = [stored]
        return [replace(self.scan, voxels=compact(values)) for values in readings]

    def _inverts(self) -> bool:
        """Fiji shows a binary mask through such a table. The stored values are what it means."""
        return self.palette is not None and len(self.palette) == 256 and bool((self.palette == _INVERTING).all())


def as_mask(values: np.ndarray, highest: int) -> np.ndarray:
    """Label values (1, i, j, k) as a picture's channels: 8 or 16 bit grey, or RGB where they are colours."""
    if highest < 2**16:
        return values.astype(np.min_scalar_type(highest))
    return np.concatenate([(values >> shift).astype(np.uint8) for shift in (16, 8, 0)])


def _colour_readings(samples: np.ndarray, alpha: np.ndarray | None) -> list[np.ndarray]:
    """Of grey or RGB samples: the grey levels, if there are no others, and the colours."""
    if samples.dtype != np.uint8 and (samples == samples[0]).all():
        return [samples[:1] if alpha is None or not alpha.any() else samples[:1] * (alpha > 0)]
    if samples.max() > 255:
        samples = samples // 257
    red, green, blue = np.broadcast_to(samples, (3, *samples.shape[1:])).astype(np.int32)
    colours = red << 16 | green << 8 | blue
    if alpha is not None and (alpha.any() or not np.ptp(colours)):  # some programs leave the whole alpha channel at 0
        # What is transparent is empty. Black on a transparent ground would then vanish, so it is read as white.
        drawn = alpha > 0
        colours = np.where(drawn, colours if drawn.all() or colours[drawn].any() else _WHITE, 0)
    return [colours[None]] if (colours % _GREY_STEP).any() else [colours[None] // _GREY_STEP, colours[None]]
