"""Asks the promptable model for outlines of as many boxes and points as the budget allows."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, islice, zip_longest
from statistics import median
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from tqdm import tqdm

from monai_semiweak.annotations import Annotation, Kind, Region
from monai_semiweak.data.dataset import Case
from monai_semiweak.prompts.marked import Marked, by_slice, marked_structures
from monai_semiweak.prompts.outline import Outline, View
from monai_semiweak.prompts.picture import on_soft_tissue, picture, plane_of, view_around
from monai_semiweak.prompts.sam import Prompt, PromptModel

# A prompt costs this share of encoding a slice.
PROMPT_COST = 1 / 30
# Slices that are held in memory until the typical size of their clicked structures is known.
GROUP = 32
# A click is tried in boxes of these multiples of its class's typical width. The model is surer of a box than
# of a click, whether or not the box is right, so those scores count for less.
TRIAL_WIDTHS, TRIED = (0.7, 1, 1.4, 2), 0.75
# An outline of three times the typical area loses a sixth of its score, and one of ten times over half.
SIZE_WEIGHT = 0.15
# A 3D box spans all of a structure's slices, so on any one of them it is too wide by about this share on each side.
SLACK_OF_3D_BOX = 1 / 8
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
    areas: dict[int, list[float]] = defaultdict(list)
    slices = _first_outlines(model, shown, allowance, np.random.default_rng(seed))
    while group := list(islice(slices, GROUP)):
        for one in chain.from_iterable(part.structures for part in group):
            areas[one.label] += [best.area for best in best_first(one.outlines)[:1] if not one.is_box]
        for case, view, annotation, structures in group:
            for one in structures:
                outlines = one.outlines if one.is_box else _tried_in_boxes(view, one, median(areas[one.label] or [1]))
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
        reserved, cost = allowance.left * (1 - 1 / (len(cases) - number)), 0.0
        for key in _in_turns({key: {one.label for one in own} for key, own in slices.items()}, rng):
            before = allowance.left
            if cost and before - cost < reserved and all(done[one.label] for one in slices[key]):
                continue
            plane, structures = plane_of(scan, *key), slices[key]
            regions, shape = [one.region for one in structures], plane.shape[1:]
            region = view_around(regions, shape) if all(one.is_box for one in structures) else Region.whole(shape)
            soft = on_soft_tissue(plane, [tuple(np.add(one.start, one.stop) // 2) for one in regions])
            seen = picture(plane[:, *region.key], colours=scan.fourth_axis == "colours", soft_tissue=soft)
            view, flat, outlined = View.of(model, seen, region), annotation.slice(*key), list[Marked]()
            allowance.work += 1
            for one in structures:
                if outlined and allowance.left <= 0 and done[one.label]:
                    continue
                trials, start = 0 if one.is_box else len(TRIAL_WIDTHS), time.monotonic()
                outlined.append(replace(one, outlines=tuple(_outlines(view, one, flat))))
                done[one.label] += 1
                allowance.work += PROMPT_COST * (1 + trials)
                allowance.owed += trials * (time.monotonic() - start)
            cost = before - allowance.left
            yield _Slice(case.name, view, flat, outlined)


def _in_turns[T](shown: Mapping[T, Collection[int]], rng: np.random.Generator) -> list[T]:
    """A random order in which the classes take turns, so that any start of it shows the rare ones too."""
    items = list(shown)
    items = [items[number] for number in rng.permutation(len(items))]
    queues = [[one for one in items if label in shown[one]] for label in sorted(set().union(*shown.values()))]
    return [one for one in dict.fromkeys(chain.from_iterable(zip_longest(*queues))) if one is not None]


def _outlines(view: View, structure: Marked, annotation: Annotation) -> list[Outline]:
    if not structure.is_box:
        return view.at_click(Prompt(inside=[structure.region.start]))
    box = structure.region
    if structure.presence.region.shape[structure.axis] > 1:
        margin = (np.array(box.shape) * SLACK_OF_3D_BOX).astype(int)
        box = Region(tuple((box.start + margin).tolist()), tuple((box.stop - margin).tolist()))
    points = (one for one in annotation.presences if (one.kind, one.label) == (Kind.POINT, structure.label))
    return view.in_box(Prompt(box, [one.region.start for one in points if one.region in box]))


def _tried_in_boxes(view: View, structure: Marked, typical: float) -> Iterator[Outline]:
    """A click's outlines, and those of boxes around it. Those near the `typical` area of the class gain."""
    click, found = structure.region.start, list(structure.outlines)
    for reach in dict.fromkeys(max(round(factor * np.sqrt(typical / np.pi)), 1) for factor in TRIAL_WIDTHS):
        box = Region(tuple(one - reach for one in click), tuple(one + reach + 1 for one in click))
        found += [one.scaled(TRIED) for one in view.at_click(Prompt(box, [click]))]
    return (one.scaled(np.exp(-SIZE_WEIGHT * np.log(one.area / typical) ** 2)) for one in found)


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
