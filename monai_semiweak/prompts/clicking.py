"""Outlines for an expert who waits: a slice is encoded at its first click, and further ones are quick."""

import hashlib
from functools import lru_cache

import numpy as np

from monai_semiweak.annotations import Region
from monai_semiweak.prompts.outline import Outline, View
from monai_semiweak.prompts.picture import on_soft_tissue, picture, view_around
from monai_semiweak.prompts.sam import Prompt, PromptModel

KEPT_VIEWS = 8
# What is left of an outline's score for each click that it is on the wrong side of.
DISOBEYED = 0.25
# Asked for two kidneys at once, the model gives the body. So one mask for all clicks may be only this many times
# as large as their own masks.
JOINED = 3


class Clicking:
    def __init__(self, model: PromptModel) -> None:
        self.model = model
        self._views: dict[tuple, View] = {}

    def outline(self, plane: np.ndarray, prompt: Prompt, *, colours: bool = False) -> np.ndarray:
        """A mask on `plane`, (channels, height, width). The clicks may be on several structures."""
        view, apart = self._view(plane, prompt, colours), np.zeros(plane.shape[1:], bool)
        inside = tuple(map(tuple, prompt.inside))
        outside = tuple(tuple(pixel) for pixel in prompt.outside if Region.voxel(pixel) in view.region)
        together = _painted(np.zeros_like(apart), _best(view, Prompt(prompt.box, inside, outside)))
        if prompt.box:
            return together
        for pixel in inside:
            if not apart[pixel]:
                _painted(apart, _best(view, Prompt(None, (pixel,), outside)))
        one_structure = together[*np.transpose(inside)].all() and together.sum() <= JOINED * apart.sum()
        return together if one_structure else apart

    def _view(self, plane: np.ndarray, prompt: Prompt, colours: bool) -> View:
        shape = plane.shape[1:]
        region = view_around([prompt.box], shape) if prompt.box else Region.whole(shape)
        first = np.add(prompt.box.start, prompt.box.stop) // 2 if prompt.box else prompt.inside[0]
        soft = on_soft_tissue(plane, [tuple(first)])
        # By content, so that no other scan of the same name can be taken for it.
        content = hashlib.sha256(np.ascontiguousarray(plane).data).digest(), plane.shape, soft
        # A box that was moved or resized a little keeps its view.
        needed = prompt.box or region
        fitting = (
            key for key in self._views if key[0] == content and needed in key[1] and key[1].size <= 4 * region.size
        )
        key = next(fitting, (content, region))
        view = self._views.pop(key, None)
        self._views[key] = view or View.of(
            self.model, picture(plane[:, *region.key], colours=colours, soft_tissue=soft), region
        )
        self._views = dict(list(self._views.items())[-KEPT_VIEWS:])
        return self._views[key]


@lru_cache(maxsize=32)
def _best(view: View, prompt: Prompt) -> Outline | None:
    outlines = view.in_box(prompt) if prompt.box else view.at_click(prompt)
    return max(outlines, key=lambda one: one.score * DISOBEYED ** _errors(one, prompt), default=None)


def _painted(mask: np.ndarray, outline: Outline | None) -> np.ndarray:
    if outline:
        mask[outline.region.key] |= outline.mask
    return mask


def _errors(outline: Outline, prompt: Prompt) -> int:
    mask = outline.mask

    def covers(pixel: Region) -> bool:
        return pixel in outline.region and bool(mask[pixel.relative_to(outline.region.start).start])

    inside, outside = (map(covers, map(Region.voxel, pixels)) for pixels in (prompt.inside, prompt.outside))
    return len(prompt.inside) - sum(inside) + sum(outside)
