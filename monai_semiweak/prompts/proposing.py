"""Asks the promptable model for outlines of as many boxes and points as the budget allows."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, islice, zip_longest
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import ndimage
from tqdm import tqdm

from monai_semiweak.annotations import Annotation, Kind, Region
from monai_semiweak.data.dataset import Case
from monai_semiweak.prompts.marked import Marked, by_slice, marked_structures
from monai_semiweak.prompts.outline import Outline, View
from monai_semiweak.prompts.picture import on_soft_tissue, picture, plane_of, view_around
from monai_semiweak.prompts.sam import Prompt, PromptModel

T = TypeVar("T")
# A prompt costs this share of encoding a slice.
PROMPT_COST = 1 / 30
# Slices that are held in memory until the typical size of their clicked structures is known.
GROUP = 16
# A click is tried in boxes of these multiples of its class's typical width.
TRIAL_WIDTHS = (0.7, 1, 1.4, 2)
KEPT_OUTLINES = 6
# What is left of the score of an outline that has a mark of the background well inside it.
CONTRADICTED = 0.25


@dataclass
class Allowance:
    """So many seconds, or else the work of encoding so many slices, which needs no clock.

    `owed` is the time that the clicks so far will still take.
    """

    total: float
    timed: bool
    work: float = 0
    owed: float = 0
    start: float = field(default_factory=time.monotonic)

    @property
    def left(self) -> float:
        return self.total - (time.monotonic() - self.start + self.owed if self.timed else self.work)


class _Slice(NamedTuple):
    case: str
    view: View
    annotation: Annotation
    structures: list[Marked]


def propose(
    model: PromptModel, shown: Mapping[Case, Collection[int]], allowance: Allowance, seed: int = 0
) -> dict[str, list[Marked]]:
    """By case, the structures that got outlines. `shown` has each case's classes to outline."""
    found: dict[str, list[Marked]] = defaultdict(list)
    seen: dict[int, list[tuple[Outline, ...]]] = defaultdict(list)
    slices = _first_outlines(model, shown, allowance, np.random.default_rng(seed))
    while group := list(islice(slices, GROUP)):
        for one in chain.from_iterable(part.structures for part in group):
            seen[one.label] += [] if one.is_box else [one.outlines]
        widths = {label: _typical_width(outlines) for label, outlines in seen.items()}
        for case, view, annotation, structures in group:
            for one in structures:
                outlines = [*one.outlines, *([] if one.is_box else _tried_in_boxes(view, one, widths[one.label]))]
                if ranked := best_first([_judged(outline, one.label, annotation) for outline in outlines]):
                    found[case].append(replace(one, outlines=ranked[:KEPT_OUTLINES]))
        allowance.owed = 0
    return dict(found)


def best_first(outlines: Collection[Outline]) -> tuple[Outline, ...]:
    return tuple(sorted((one for one in outlines if one.score > 0), key=lambda one: -one.score))


def _first_outlines(
    model: PromptModel, shown: Mapping[Case, Collection[int]], allowance: Allowance, rng: np.random.Generator
) -> Iterator[_Slice]:
    """Cases share what is left equally. Whatever it costs, each class gets a slice."""
    done: Counter[int] = Counter()
    cases = _in_turns(shown, rng)
    for number, case in enumerate(tqdm(cases, "Outlining", unit="case", leave=False, disable=None)):
        if allowance.left <= 0 and all(done[label] for label in shown[case]):
            continue
        scan, annotation = case.load()
        slices = by_slice(list(marked_structures(scan, annotation, shown[case])))
        reserved = allowance.left * (1 - 1 / (len(cases) - number))
        for key in _in_turns({key: {one.label for one in own} for key, own in slices.items()}, rng):
            if allowance.left <= max(reserved, 0) and all(done[one.label] for one in slices[key]):
                continue
            plane, structures = plane_of(scan, *key), slices[key]
            regions, shape = [one.region for one in structures], plane.shape[1:]
            region = view_around(regions, shape) if all(one.is_box for one in structures) else Region.whole(shape)
            soft = on_soft_tissue(plane, [tuple(np.add(one.start, one.stop) // 2) for one in regions])
            seen = picture(plane[:, *region.key], colours=scan.fourth_axis == "colours", soft_tissue=soft)
            view, flat, outlined = View.of(model, seen, region), annotation.slice(*key), []
            allowance.work += 1
            for one in structures:
                if allowance.left <= 0 and done[one.label]:
                    continue
                trials, start = 0 if one.is_box else len(TRIAL_WIDTHS), time.monotonic()
                outlined.append(replace(one, outlines=tuple(_outlines(view, one, flat))))
                done[one.label] += 1
                allowance.work += PROMPT_COST * (1 + trials)
                allowance.owed += trials * (time.monotonic() - start)
            yield _Slice(case.name, view, flat, outlined)


def _in_turns(shown: Mapping[T, Collection[int]], rng: np.random.Generator) -> list[T]:
    """A random order in which the classes take turns, so that any start of it shows the rare ones too."""
    items = list(shown)
    items = [items[number] for number in rng.permutation(len(items))]
    queues = [[one for one in items if label in shown[one]] for label in sorted(set().union(*shown.values()))]
    return [one for one in dict.fromkeys(chain.from_iterable(zip_longest(*queues))) if one is not None]


def _outlines(view: View, structure: Marked, annotation: Annotation) -> list[Outline]:
    if not structure.is_box:
        return view.at_click(Prompt(inside=[structure.region.start]))
    points = (one for one in annotation.presences if (one.kind, one.label) == (Kind.POINT, structure.label))
    return view.in_box(Prompt(structure.region, [one.region.start for one in points if one.region in structure.region]))


def _typical_width(clicks: Collection[tuple[Outline, ...]]) -> float:
    """A click's masks are a part, the whole and its surroundings. The rank that scores best over all is the whole."""
    ranked = [sorted(outlines, key=lambda one: one.area) for outlines in clicks if outlines]
    by_rank = [[outlines[min(rank, len(outlines) - 1)] for outlines in ranked] for rank in range(3)]
    best = max(by_rank, key=lambda outlines: sum(one.score for one in outlines))
    return float(2 * np.sqrt(np.median([one.area for one in best] or [0]) / np.pi))


def _tried_in_boxes(view: View, structure: Marked, width: float) -> Iterator[Outline]:
    click = structure.region.start
    for reach in dict.fromkeys(max(round(factor * width / 2), 1) for factor in TRIAL_WIDTHS):
        box = Region(tuple(one - reach for one in click), tuple(one + reach + 1 for one in click))
        yield from view.at_click(Prompt(box, [click]))


def _judged(outline: Outline, label: int, annotation: Annotation) -> Outline:
    """An outline loses by all of it that the annotation rules out."""
    index, mask = annotation.index[outline.region.key], outline.mask
    allowed = annotation.table[index, label]
    if allowed[mask].all():
        return outline
    # A mark just inside the edge says that the edge is off, and one further in that it is another structure's.
    depth = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
    contradicted = (depth[(index == 0) & ~allowed] > depth.max() / 4).any()
    return outline.scaled(allowed[mask].mean() * (CONTRADICTED if contradicted else 1))
