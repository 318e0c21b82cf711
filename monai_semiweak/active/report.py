"""Suggestions as a table and as a contact sheet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from monai_semiweak.active.ranking import Suggestion
from monai_semiweak.annotations import Kind
from monai_semiweak.data.checks.contact_sheet import MAX_TILES, Tile, tile_of, write_contact_sheet
from monai_semiweak.data.dataset import Case, Dataset
from monai_semiweak.data.manifest.fields import AXES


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
    # Tiles of one kind keep their order on the sheet.
    tile = tile_of(case.name, scan, annotation, Kind.MASK, suggestion.axis, suggestion.index)
    title = f"{rank}. {tile.title.splitlines()[0]}"
    return replace(
        tile, title=title if 1 in scan.shape else f"{title}\n{suggestion.position}", style=(Kind.MASK, False)
    )
