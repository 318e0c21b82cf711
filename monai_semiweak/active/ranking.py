"""Which slices are most worth annotating next."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm

from monai_semiweak.active.stack import Stack, annotated_slices
from monai_semiweak.data.dataset import Case
from monai_semiweak.data.positions import position_of
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.errors import InputError

STRATEGIES = ("uncertainty", "diversity", "random")
THUMBNAIL = 12
# With these two, the table of similarities stays under 70 MB however many scans there are.
MAX_CANDIDATES, MAX_TO_COVER = 8192, 2048


@dataclass(frozen=True)
class Suggestion:
    """Slice `index` along `axis` of the case's file.

    Attributes:
        score: its worth, as a share of the first suggestion's.
        position: where a viewer shows it, as in `S 12.5 mm`. Viewers may number slices otherwise than the file.
    """

    case: str
    axis: int
    index: int
    score: float
    position: str


@dataclass(frozen=True, eq=False)
class Profile:
    """All that ranking needs of one case. Each array has a row for each slice along `axis`.

    Attributes:
        looks: thumbnails, so that alike slices lie close together.
        need: how much there is to learn: the model's entropy plus the structure that it expects or, with no model,
            the slice's contrast.
    """

    case: str
    axis: int
    looks: Tensor
    need: Tensor
    done: Tensor
    positions: Sequence[str]

    def suggestion(self, index: int, score: float) -> Suggestion:
        return Suggestion(self.case, self.axis, index, score, self.positions[index])


def suggest(
    cases: Sequence[Case],
    count: int,
    model: Model | None = None,
    *,
    strategy: str | None = None,
    axis: int | None = None,
    seed: int = 0,
) -> list[Suggestion]:
    """Up to `count` slices that are not annotated yet, best first. Each assumes that those before it will be done."""
    strategy = strategy or ("uncertainty" if model else "diversity")
    if strategy not in STRATEGIES:
        raise InputError(f"unknown strategy {strategy!r}; choose from {', '.join(STRATEGIES)}")
    if strategy == "uncertainty" and not model:
        raise InputError("the strategy uncertainty needs a model; give one with --model, or choose diversity")
    judge = model if strategy == "uncertainty" else None
    profiles = [profile(case, judge, axis) for case in tqdm(cases, "Looking", leave=False, unit="case", disable=None)]
    return list(islice(rank(profiles, seed, shuffled=strategy == "random"), count))


def profile(case: Case, model: Model | None = None, axis: int | None = None) -> Profile:
    try:
        scan, annotation = case.load()
    except InputError as error:
        raise InputError(f"{case.name}: {error}") from error
    stack = Stack.of(scan, model, axis)
    image = stack.slices(stack.image)
    looks = _thumbnails(image)
    if model:
        probabilities = stack.slices(model.probabilities(stack.image))
        first = model.plan.classes.foreground.start
        structures = _thumbnails(one[first:] / 255 for one in probabilities)
        # The square root keeps a small structure from vanishing in its thumbnail.
        looks = torch.cat([_unit_spread(looks), _unit_spread(structures.sqrt())], 1)
        # Entropy alone spends the slices on a structure's far ends, and neglects its bulk.
        need = torch.stack([torch.special.entr(one / 255).sum() + (one[first:] / 255).sum() for one in probabilities])
    else:
        need = torch.stack([one.float().flatten(1).std(1, correction=0).mean() for one in image])
    done = annotated_slices(annotation.drawn, stack.axis)
    positions = [position_of(scan, stack.axis, index) for index in range(len(done))]
    return Profile(case.name, stack.axis, looks[stack.nearest], need[stack.nearest], torch.from_numpy(done), positions)


def rank(profiles: Sequence[Profile], seed: int = 0, *, shuffled: bool = False) -> Iterator[Suggestion]:
    """Greedy coverage: the next slice is a needy one that resembles much need which no annotated slice resembles.

    So it is typical rather than an outlier, and unlike those before it.
    """
    if not profiles:
        return
    rng = np.random.default_rng(seed)
    places = [partial(one.suggestion, index) for one in profiles for index in range(len(one.done))]
    looks, need, done = (torch.cat([getattr(one, name) for one in profiles]) for name in ("looks", "need", "done"))
    candidates = torch.from_numpy(rng.permutation(np.flatnonzero(~done.numpy()))[:MAX_CANDIDATES])
    if shuffled or not len(candidates):
        yield from (places[n](1.0) for n in map(int, candidates))
        return
    targets = candidates[:MAX_TO_COVER]
    distances = torch.cdist(looks[candidates], looks[targets]).square_()
    scale = -2 / distances[:MAX_TO_COVER].mean().clamp(min=1e-6)
    similarity = distances.mul_(scale).exp_()
    covered = torch.zeros(len(targets))
    for annotated in looks[done].split(MAX_TO_COVER) if done.any() else ():
        covered = covered.maximum((torch.cdist(annotated, looks[targets]).square() * scale).exp().amax(0))
    left, first = torch.ones(len(candidates), dtype=torch.bool), 0.0
    for _ in candidates:
        worth = need[candidates] * ((similarity - covered).relu_() @ need[targets])
        best = int(worth.masked_fill(~left, -1).argmax())
        first = first or float(worth[best]) or 1.0
        yield places[int(candidates[best])](float(worth[best]) / first)
        left[best], covered = False, covered.maximum(similarity[best])


def _thumbnails(slices: Iterable[Tensor]) -> Tensor:
    return torch.stack([F.adaptive_avg_pool2d(one.float(), THUMBNAIL).flatten() for one in slices])


def _unit_spread(looks: Tensor) -> Tensor:
    """Scaled so that the image and the prediction have the same say."""
    return looks / looks.square().sum(1).mean().sqrt().clamp(min=1e-3)
