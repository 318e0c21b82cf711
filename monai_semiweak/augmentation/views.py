"""A strongly augmented view that knows how to line up with the weak view that it was made from."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from monai_semiweak.augmentation.cutout import random_blocks
from monai_semiweak.augmentation.intensity import Jitter, jitter


@dataclass(frozen=True)
class Strong:
    """What a strong view adds to the weak one: jitter, flips, and up to `cutouts` blocks set to zero."""

    jitter: Jitter = Jitter(brightness=0.4, contrast=0.4, gamma=0.4, sharpness=1.0, noise=0.2)
    flip_axes: tuple[int, ...] = ()
    cutouts: int = 1
    cutout_size: tuple[int, ...] | int = 16
    cutout_prob: float = 1.0


@dataclass(frozen=True, eq=False)
class View:
    """`image` is (B, channels, *spatial). `cut`, (B, 1, *spatial), is where it was cut, in the weak view's geometry."""

    image: Tensor
    cut: Tensor
    flipped: tuple[int, ...] = ()

    def align(self, output: Tensor) -> Tensor:
        """Bring a map computed from this view, (B, channels, *spatial), into the weak view's geometry, or back."""
        return output.flip([axis + 2 for axis in self.flipped]) if self.flipped else output


def strong_view(weak: Tensor, settings: Strong, rng: np.random.Generator) -> View:
    cut = random_blocks(weak, settings.cutout_size, settings.cutouts, settings.cutout_prob, rng)
    flipped = tuple(axis for axis in settings.flip_axes if rng.random() < 0.5)
    image = jitter(weak, settings.jitter, rng).masked_fill(cut, 0)
    return View(image.flip([axis + 2 for axis in flipped]), cut, flipped)
