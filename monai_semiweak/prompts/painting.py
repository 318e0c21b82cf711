"""Outlines, laid into the annotation that they came from. They never overrule it.

An outline says where its structure is, and that the class ends there: in the rest of its box, or in a thin rim around
a clicked one. Beyond that, a class is ruled out only where the annotation says that every structure has its point.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np
from scipy import ndimage

from monai_semiweak.annotations import Annotation, Kind, Presence, Region
from monai_semiweak.prompts.marked import Marked, by_slice, flat, prompts_of

# Of the width of a clicked structure.
RIM, LEAST_RIM = 0.1, 2


def reaches(structures: Collection[Marked]) -> dict[int, int]:
    """By class, how far from its point a structure that has no outline may extend: as far as a large one is long."""
    lengths: dict[int, list[int]] = {}
    for one in structures:
        lengths.setdefault(one.label, []).append(max(one.outlines[0].region.shape))
    return {label: int(np.percentile(own, 90)) for label, own in lengths.items()}


def with_outlines(annotation: Annotation, structures: Collection[Marked], reach: Mapping[int, int]) -> Annotation:
    """The annotation, with each structure's chosen outline as a mask. `reach` has all classes that are outlined."""
    index, count = annotation.index.astype(np.uint16), annotation.num_classes
    rows = [row.tobytes() for row in annotation.table]
    prompts = prompts_of(annotation)
    for (axis, position), own in by_slice(structures).items():
        plane = np.moveaxis(index, axis, 0)[position]
        allowed = np.moveaxis(annotation.table[np.moveaxis(annotation.index, axis, 0)[position]], -1, 0)
        here = Region.slice(annotation.shape, axis, position)
        candidates = _painted(allowed, own, prompts, here, annotation.clicked, reach)
        # What a slice across this one has settled stays.
        changed = (candidates != allowed).any(0) & (plane >= count)
        packed = np.packbits(candidates[:, changed], axis=0).T.copy()
        sets, which = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)
        new = [np.unpackbits(np.frombuffer(one.tobytes(), np.uint8), count=count).tobytes() for one in sets]
        rows += [row for row in new if row not in rows]
        plane[changed] = np.array([rows.index(row) for row in new], np.uint16)[which]
    table = np.array([np.frombuffer(row, bool) for row in rows])
    return replace(annotation, index=index.astype(np.min_scalar_type(len(table))), table=table)


def _painted(
    allowed: np.ndarray,
    structures: list[Marked],
    prompts: list[Presence],
    here: Region,
    clicked: Collection[tuple[int, Region]],
    reach: Mapping[int, int],
) -> np.ndarray:
    """A slice's candidates, (C, height, width), from those that its annotation allows."""
    axis, whole = structures[0].axis, Region.whole(allowed.shape[1:])
    scopes = [(label, scope) for label, scope in clicked if label in reach and here in scope]
    candidates = allowed.copy()
    candidates[[label for label, _ in scopes]] = False
    for one in structures:
        region, ends = _surroundings(one, whole)
        candidates[one.label, *region.key] &= ~ends

    outlined = {one.presence for one in structures}
    # In a volume that was clicked as a whole, a structure that has its point on another slice may cross this one.
    crossing = {here, *(scope for _, scope in scopes)}
    others = [one for one in prompts if one not in outlined and any((one.region & at).size for at in crossing)]
    layers: list[tuple[float, int, Region, np.ndarray | None]]
    layers = [(region.size, label, region & whole, None) for label, region in _undecided(others, axis, reach)]
    layers += [(one.outlines[0].area, one.label, one.outlines[0].region, one.outlines[0].mask) for one in structures]
    # The smaller lies on top, as a tumour does in its organ.
    for _, label, region, mask in sorted(layers, key=lambda layer: -layer[0]):
        possible, view = allowed[label, *region.key], candidates[:, *region.key]
        if mask is not None:
            possible = possible & mask
            view[:, possible] = False
        view[label] |= possible
    return np.where(candidates.any(0), candidates, allowed)


def _surroundings(structure: Marked, whole: Region) -> tuple[Region, np.ndarray]:
    """A region, and the pixels in it that are either the structure or next to it."""
    if structure.is_box:
        return structure.region, np.ones(structure.region.shape, bool)
    outline = structure.outlines[0]
    rim = max(round(RIM * outline.area**0.5), LEAST_RIM)
    near, grown = ndimage.distance_transform_edt(~np.pad(outline.mask, rim)) <= rim, _grown(outline.region, rim)
    return grown & whole, near[(grown & whole).relative_to(grown.start).key]


def _undecided(prompts: list[Presence], axis: int, reach: Mapping[int, int]) -> Iterator[tuple[int, Region]]:
    """Where structures may lie that have no outline on this slice."""
    for one in prompts:
        yield one.label, _grown(flat(one.region, axis), reach.get(one.label, 0) if one.kind is Kind.POINT else 0)


def _grown(region: Region, margin: int) -> Region:
    return Region(tuple(one - margin for one in region.start), tuple(one + margin for one in region.stop))
