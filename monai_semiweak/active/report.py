"""Suggestions as a table and as a contact sheet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from monai_semiweak.active.ranking import Suggestion
from monai_semiweak.annotations import Kind, Region
from monai_semiweak.data.checks.contact_sheet import MAX_TILES, Tile, tiles_of, write_contact_sheet
from monai_semiweak.data.dataset import Case, Dataset
from monai_semiweak.data.manifest.fields import AXES
from monai_semiweak.data.scan import Scan


def table(suggestions: Sequence[Suggestion]) -> str:
    width = max(len("Case"), *(len(one.case) for one in suggestions))
    rows = (
        f"{rank:4}  {one.case:{width}}  {AXES[one.axis]:4}  {one.index:5}  {one.score:5.2f}  {one.position}"
        for rank, one in enumerate(suggestions, 1)
    )
    return "\n".join([f"Rank  {'Case':{width}}  Axis  Slice  Worth  Position", *rows])


def draw(suggestions: Sequence[Suggestion], dataset: Dataset, path: Path) -> int:
    """The first suggestions in their order, with whatever is already drawn on them. Returns how many."""
    cases = {case.name: case for case in dataset.cases}
    tiles = [_tile(cases[one.case], one, rank) for rank, one in enumerate(suggestions[:MAX_TILES], 1)]
    return write_contact_sheet(tiles, dataset.classes, path)


def _tile(case: Case, suggestion: Suggestion, rank: int) -> Tile:
    scan, annotation = case.load()
    plane = Region.slice(scan.shape, suggestion.axis, suggestion.index)
    order = [*(axis for axis in range(3) if axis != suggestion.axis), suggestion.axis]
    voxels = np.moveaxis(scan.voxels[0][plane.key], suggestion.axis, 2)
    flat = Scan(voxels[None], scan.affine[:, [*order, 3]])
    tile = tiles_of(case, flat, annotation.crop(plane).transpose(order))[0]
    # Tiles of one style keep their order on the sheet.
    title = f"{rank}. {tile.title}  {suggestion.position}"
    return replace(tile, title=title, style=(Kind.MASK, False))
