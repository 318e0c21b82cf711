"""One way to outline a structure on a slice, and how a box's or a click's masks are judged."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from monai_semiweak.annotations import Region
from monai_semiweak.prompts.sam import Encoded, Prompt, PromptModel

# The ellipse in a box stands in where the model expects less than this of its own masks.
ELLIPSE_SCORE = 0.3


@dataclass(frozen=True, eq=False)
class Outline:
    """`pixels` fill `region` of the slice, more coarsely if the slice is large. `score` is from 0 to 1."""

    region: Region
    pixels: np.ndarray
    score: float

    @property
    def mask(self) -> np.ndarray:
        if self.pixels.shape == self.region.shape:
            return self.pixels
        grown = F.interpolate(torch.tensor(self.pixels).float()[None, None], self.region.shape, mode="bilinear")
        return grown[0, 0].numpy() >= 0.5

    @property
    def area(self) -> float:
        return float(self.pixels.mean() * self.region.size)

    def dice(self, other: np.ndarray) -> float:
        """With a mask of the whole slice."""
        return 2 * np.count_nonzero(other[self.region.key] & self.mask) / (self.area + np.count_nonzero(other))

    def scaled(self, factor: float) -> Outline:
        return replace(self, score=self.score * factor)


@dataclass(frozen=True, eq=False)
class View:
    """The encoded `region` of a slice. Prompts and outlines are in the slice's pixels."""

    model: PromptModel
    encoded: Encoded
    region: Region

    @classmethod
    def of(cls, model: PromptModel, picture: Tensor, region: Region) -> View:
        return cls(model, model.encode(picture), region)

    def in_box(self, prompt: Prompt) -> list[Outline]:
        """The model often takes a bright wall for the structure, so masks that fill the box like a blob gain."""
        assert prompt.box
        logits, expected = self._masks(prompt)
        cells = self._cells(prompt.box, logits.shape[1:])
        rows, columns = ((np.arange(size) + 0.5) / size - 0.5 for size in cells.shape)
        ellipse = np.hypot(rows[:, None], columns) <= 0.5
        found = [Outline(prompt.box, ellipse, ELLIPSE_SCORE)]
        for mask, iou in zip(logits[:, *cells.key] > 0, expected):
            if mask.any():
                found.append(Outline(prompt.box, mask, iou * 2 * (mask & ellipse).sum() / (mask.sum() + ellipse.sum())))
        return found

    def at_click(self, prompt: Prompt) -> list[Outline]:
        """The pieces that were clicked, without holes. Sharp ones gain, if centred on the clicks and not cut off."""
        logits, expected = self._masks(prompt)
        clicked, spared = (
            np.array([self._cells(Region.voxel(pixel), logits.shape[1:]).start for pixel in pixels], int).reshape(-1, 2)
            for pixels in (prompt.inside, prompt.outside)
        )
        found = []
        for one, iou in zip(logits, expected):
            pieces, _ = ndimage.label(one > 0)
            mask = np.isin(pieces, pieces[*clicked.T]) & (pieces > 0)
            if not mask.any():
                continue
            (key,) = ndimage.find_objects(mask.view(np.uint8))
            filled = mask.copy()
            filled[key] = ndimage.binary_fill_holes(mask[key])
            mask = mask if (filled & ~mask)[*spared.T].any() else filled
            sharp = np.count_nonzero(one > 1) / np.count_nonzero(one > -1)
            offset = np.linalg.norm(np.argwhere(mask).mean(0) - clicked.mean(0)) / np.sqrt(mask.sum() / np.pi)
            cut_off = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean()
            score = iou * sharp * np.exp(-offset / 2) * (1 - cut_off) ** 4
            found.append(Outline(self._pixels(key, mask.shape), mask[key].copy(), float(score)))
        return found

    def _masks(self, prompt: Prompt) -> tuple[np.ndarray, list[float]]:
        origin = self.region.start
        inside, outside = ([np.subtract(one, origin).tolist() for one in some] for some in prompt[1:])
        box = prompt.box and (prompt.box & self.region).relative_to(origin)
        logits, expected = self.model.masks(self.encoded, Prompt(box, inside, outside))
        return logits.numpy(), expected.tolist()

    def _cells(self, region: Region, shape: tuple[int, ...]) -> Region:
        """A part of the slice, on the grid of masks of this shape."""
        own = region.relative_to(self.region.start)
        start, stop = np.multiply([own.start, own.stop], shape)
        return Region(tuple((start // self.region.shape).tolist()), tuple((-(-stop // self.region.shape)).tolist()))

    def _pixels(self, key: tuple[slice, ...], shape: tuple[int, ...]) -> Region:
        corners = np.array([[part.start for part in key], [part.stop for part in key]]) * self.region.shape // shape
        return Region(*map(tuple, (corners + self.region.start).tolist()))
