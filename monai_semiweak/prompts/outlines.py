"""A dataset's model-labelled outlines: laid into its cases, chosen anew by a trained model, and stored."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from scipy import ndimage

from monai_semiweak.annotations import Annotation, Kind, Presence, Region
from monai_semiweak.data.dataset import Case
from monai_semiweak.data.scan import Scan
from monai_semiweak.prompts.marked import Marked
from monai_semiweak.prompts.outline import Outline
from monai_semiweak.prompts.painting import reaches, with_outlines

# An outline's score is multiplied by this power of its Dice with the trained model's prediction.
TRUST = 1


@dataclass(frozen=True, eq=False)
class Outlines:
    """`classes` are those that have no masks. `structures` are by case."""

    classes: tuple[int, ...]
    structures: Mapping[str, list[Marked]]

    @cached_property
    def all(self) -> list[Marked]:
        return [one for own in self.structures.values() for one in own]

    @cached_property
    def reach(self) -> dict[int, int]:
        return reaches(self.all)

    def case(self, case: Case) -> Case:
        """The case to train on. It must never be scored, since its masks are not all an expert's."""
        chosen = [(one.presence, one.index, one.outlines[0]) for one in self.structures.get(case.name, [])]
        digest = hashlib.sha256(repr((case.signature, self.classes, self.reach)).encode())
        for *place, outline in chosen:
            digest.update(repr((place, outline.region)).encode() + outline.pixels.tobytes())
        return replace(case, load=partial(self._load, case), signature=case.signature and digest.hexdigest())

    def annotation(self, annotation: Annotation, structures: list[Marked]) -> Annotation:
        """The boxes of a class that got no outline at all are filled, as they are without a promptable model."""
        if not annotation.presences and len(annotation.table) == annotation.num_classes + 1:
            return annotation
        return with_outlines(annotation, structures, self.reach).with_filled_boxes(set(self.classes) - set(self.reach))

    def revised(self, name: str, predicted: np.ndarray) -> list[Marked]:
        """A case's structures, each with the outline first that also fits these predicted classes best."""
        return [_revised(one, np.moveaxis(predicted, one.axis, 0)[one.index]) for one in self.structures[name]]

    def _load(self, case: Case) -> tuple[Scan, Annotation]:
        scan, annotation = case.load()
        return scan, self.annotation(annotation, self.structures.get(case.name, []))

    def stored(self) -> dict[str, Any]:
        """As tensors and plain values."""

        def plain(one: Marked) -> tuple:
            presence = asdict(one.presence) | {"kind": one.presence.kind.value}
            outlines = [(asdict(own.region), torch.tensor(own.pixels), float(own.score)) for own in one.outlines]
            return presence, one.axis, one.index, outlines

        return {"classes": self.classes, "structures": {k: list(map(plain, own)) for k, own in self.structures.items()}}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Outlines:
        def marked(presence: dict[str, Any], axis: int, index: int, outlines: list[tuple]) -> Marked:
            presence.update(kind=Kind(presence["kind"]), region=Region(**presence["region"]))
            own = tuple(Outline(Region(**region), pixels.numpy(), score) for region, pixels, score in outlines)
            return Marked(Presence(**presence), axis, index, own)

        return cls(stored["classes"], {k: [marked(*one) for one in own] for k, own in stored["structures"].items()})


def _revised(structure: Marked, predicted: np.ndarray) -> Marked:
    found, region = predicted == structure.label, structure.region
    if structure.is_box:
        own = np.zeros_like(found)
        own[region.key] = found[region.key]
    else:
        pieces, _ = ndimage.label(found)
        own = found & (pieces == pieces[region.start])
    # The sort is stable, so nothing changes where the model misses the structure.
    ranked = sorted(structure.outlines, key=lambda one: -one.score * one.dice(own) ** TRUST)
    return replace(structure, outlines=tuple(ranked))
