"""Draws each step's patches where the annotation is."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from monai_semiweak.annotations import Kind, Region
from monai_semiweak.annotations.coverage import regions_of
from monai_semiweak.augmentation.intensity import Jitter, jitter
from monai_semiweak.augmentation.spatial import Geometry, Warp, random_linear, view_matrix
from monai_semiweak.data.patches.batch import Batch
from monai_semiweak.data.patches.cache import CachedCase, DiskArray


@dataclass(frozen=True)
class Sampling:
    """
    Attributes:
        patch: two sizes for a 2D model, three for a 3D one.
        foreground: the share of patches that are centred near a structure rather than near any mark.
        mask_share: the share of a batch drawn for masks. By default every kind of annotation has the same.
        geometry, jitter: the weak augmentation.
        feature_jitter: how far an encoder's features are scaled and shifted. They were computed without augmentation,
            and would else be learned by heart.
    """

    patch: tuple[int, ...]
    batch_size: int
    foreground: float = 0.5
    mask_share: float | None = None
    geometry: Geometry = Geometry()
    jitter: Jitter = Jitter()
    feature_jitter: float = 0.5

    def __post_init__(self) -> None:
        if len(self.patch) not in (2, 3) or min(*self.patch, self.batch_size) < 1:
            raise ValueError("patch needs two or three positive sizes, and batch_size must be positive")


class PseudoLabel(NamedTuple):
    """A case's predicted probabilities, (C, *shape) in 255ths, and anchors on its predicted classes."""

    folder: Path
    probabilities: DiskArray
    anchors: np.ndarray


class Anchors:
    """Voxels to centre patches on, by class, so that a rare class is seen as often as a common one."""

    def __init__(self, by_case: Mapping[CachedCase, np.ndarray], background: bool, foreground: float) -> None:
        self.cases, self.foreground = list(by_case), foreground
        rows = np.concatenate([np.insert(anchors, 0, n, axis=1) for n, anchors in enumerate(by_case.values())])
        by_class = {label: rows[rows[:, 1] == label] for label in np.unique(rows[:, 1]).tolist()}
        self.elsewhere = by_class.pop(0) if background and 0 in by_class else rows
        self.structures = list(by_class.values()) or [rows]

    def draw(self, rng: np.random.Generator) -> tuple[CachedCase, Region]:
        on_structure = rng.random() < self.foreground
        rows = self.structures[rng.integers(len(self.structures))] if on_structure else self.elsewhere
        case, _, *voxel = rows[rng.integers(len(rows))]
        return self.cases[case], Region.voxel(voxel)


class Regions:
    """Parts of cases that a patch should hold, all equally likely."""

    def __init__(self, regions: Sequence[tuple[CachedCase, Region]]) -> None:
        self.regions = regions

    def draw(self, rng: np.random.Generator) -> tuple[CachedCase, Region]:
        return self.regions[int(rng.integers(len(self.regions)))]


class Sampler:
    """Batches that balance the given kinds of annotation (appendix C.5), each with at least one mask.

    With `pseudo_labels`, only those cases are drawn from, and batches carry their probabilities. `features` is the
    number of channels that an encoder added to each case.
    """

    def __init__(
        self,
        cases: Sequence[CachedCase],
        sampling: Sampling,
        kinds: Collection[Kind],
        *,
        spacing: Sequence[float] = (1.0, 1.0, 1.0),
        background: bool = True,
        pseudo_labels: Mapping[CachedCase, PseudoLabel] | None = None,
        features: int = 0,
        device: torch.device | str = "cpu",
    ) -> None:
        self.sampling, self.pseudo_labels, self.features, self.device = sampling, pseudo_labels, features, device
        self.spacing = spacing[-len(sampling.patch) :]
        self.pools: dict[Kind, Anchors | Regions] = {
            Kind.MASK: Anchors({case: case.anchors for case in cases}, background, sampling.foreground)
        }
        others = list(pseudo_labels or cases)
        for kind in (Kind.BOX, Kind.POINT, Kind.IMAGE):
            if kind in kinds and (
                regions := [(c, one) for c in others for one in regions_of(c.stored.presences, kind)]
            ):
                self.pools[kind] = Regions(regions)
        if pseudo_labels:
            anchors = {case: label.anchors for case, label in pseudo_labels.items()}
            self.pools[Kind.UNLABELLED] = Anchors(anchors, background, sampling.foreground)
        elif Kind.UNLABELLED in kinds:
            # Cases that another pool covers whole would only take the place of those that have no other way in.
            unused = [case for case in cases if not case.annotated]
            if unused or len(self.pools) == 1:
                anywhere = unused if len(self.pools) > 1 else cases
                self.pools[Kind.UNLABELLED] = Regions([(case, Region.whole(case.shape)) for case in anywhere])

    def batch(self, rng: np.random.Generator) -> Batch:
        kinds = self._mix(rng)
        cases, layers, matrices = zip(*(self._view(kind, rng) for kind in kinds))
        flat = len(self.sampling.patch) == 2
        annotations = [case.annotation.slice(0, z) if flat else case.annotation for case, z in zip(cases, layers)]
        warp = Warp(matrices, [annotation.shape for annotation in annotations], self.sampling.patch, self.device)
        sources = [case.image[:, z] for case, z in zip(cases, layers)]
        image = jitter(warp.images([one[: len(one) - self.features] for one in sources]), self.sampling.jitter, rng)
        if self.features:
            image = torch.cat([image, self._features([one[-self.features :] for one in sources], matrices, rng)], 1)
        targets, inside = warp.targets(annotations)
        batch = Batch(image, targets, inside, kinds, rng, features=self.features)
        if not self.pseudo_labels:
            return batch
        return replace(
            batch, pseudo_labels=warp.images([self._probabilities(c)[:, z] for c, z in zip(cases, layers)]) / 255
        )

    def unaugmented(self) -> Sampler:
        """Draws at the same places, and at most mirrors."""
        plain = copy.copy(self)
        plain.sampling = replace(
            self.sampling, geometry=replace(self.sampling.geometry, prob=0), jitter=Jitter(), feature_jitter=0
        )
        return plain

    def _features(self, sources: list[np.ndarray], matrices: Sequence[np.ndarray], rng: np.random.Generator) -> Tensor:
        """An encoder's features are smooth within a slice, so they are warped at half the resolution, and enlarged."""
        patch, limit = self.sampling.patch, self.sampling.feature_jitter
        steps = np.array([1, 2, 2])[-len(patch) :]
        thinned, size = [one[..., ::2, ::2] for one in sources], (-(-np.array(patch) // steps)).tolist()
        to_patch, to_thinned = np.diag([*steps, 1.0]), np.diag([*1 / steps, 1])
        to_patch[:-1, -1] = (steps - 1) / 2
        views = [to_thinned @ matrix @ to_patch for matrix in matrices]
        coarse = Warp(views, [one.shape[1:] for one in thinned], size, self.device).images(thinned)
        shaken = jitter(coarse, Jitter(brightness=limit, shift=limit, shading=limit), rng)
        enlarged = F.interpolate(shaken.flatten(1, -3), scale_factor=2, mode="bilinear")
        return enlarged[..., : patch[-2], : patch[-1]].unflatten(1, shaken.shape[1:-2])

    def _probabilities(self, case: CachedCase) -> np.ndarray:
        """Zeros for a case that there was no time to label."""
        if self.pseudo_labels and case in self.pseudo_labels:
            label = self.pseudo_labels[case]
            return label.probabilities.read(label.folder)
        return np.broadcast_to(np.uint8(0), (len(case.stored.table[0]), *case.shape))

    def _mix(self, rng: np.random.Generator) -> tuple[Kind, ...]:
        size, others = self.sampling.batch_size, [kind for kind in self.pools if kind is not Kind.MASK]
        if not others:
            return (Kind.MASK,) * size
        # Rounding at random keeps the shares right on average.
        share = self.sampling.mask_share or 1 / len(self.pools)
        masks = max(min(int(size * share + rng.random()), size - 1), 1)
        first = rng.integers(len(others))
        return (Kind.MASK,) * masks + tuple(others[(first + n) % len(others)] for n in range(size - masks))

    def _view(self, kind: Kind, rng: np.random.Generator) -> tuple[CachedCase, int | slice, np.ndarray]:
        """A case, its slice if the model is 2D, and a view that holds the drawn region, or else lies within it."""
        case, region = self.pools[kind].draw(rng)
        dims = len(self.sampling.patch)
        layer = int(rng.integers(region.start[0], region.stop[0])) if dims == 2 else slice(None)
        axes = list(zip(region.start[-dims:], region.stop[-dims:], case.shape[-dims:], self.sampling.patch))
        geometry = self.sampling.geometry
        fits = all(stop - start <= patch for start, stop, _, patch in axes)
        if kind is Kind.IMAGE and fits:
            # An image-level label holds only for the whole image, so no corner may turn out of sight.
            geometry = Geometry(mirror_axes=geometry.mirror_axes)
        linear = random_linear(geometry, self.spacing, rng)
        # Views may hang over the image's edge a little, so that small images do not always sit in the same place.
        overhang = 1 / 8 if geometry.zoom and kind is not Kind.IMAGE else 0
        centre = []
        for start, stop, size, patch in axes:
            slack = abs(size - patch) / 2 + patch * overhang
            play = abs(patch - stop + start) / 2 * (0.75 if fits else 1)
            offset = (start + stop - size) / 2
            low, high = (min(max(offset + way * play, -slack), slack) for way in (-1, 1))
            centre.append((size - 1) / 2 + rng.uniform(low, high))
        return case, layer, view_matrix(linear, np.array(centre), self.sampling.patch)
