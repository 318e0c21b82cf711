"""How much annotation a model had."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

from monai_semiweak.annotations import Kind
from monai_semiweak.data.dataset import Dataset
from monai_semiweak.engine.bundle_file import BundleFile
from monai_semiweak.engine.planning.fingerprint import Fingerprint
from monai_semiweak.engine.planning.recipes import NAMES
from monai_semiweak.log import counted


class AnnotationAmount(BundleFile):
    """
    Attributes:
        patients: those with any annotation.
        dense, partial: the scans whose masks cover them, and those with slices or scribbles, on `slices` in all.
        weak: by kind, the scans with boxes, points or image-level labels.
    """

    PATH = "docs/annotation.json"

    version: Literal[1] = 1
    scans: int
    patients: int
    dense: int
    partial: int
    slices: int
    weak: dict[str, int]

    @classmethod
    def of(cls, dataset: Dataset, found: Mapping[str, Fingerprint]) -> AnnotationAmount:
        cases = [found[case.name] for case in dataset.cases]
        partial = [case for case in cases if Kind.MASK in case.kinds and not case.dense]
        weak = {NAMES[kind]: sum(kind in case.kinds for case in cases) for kind in (Kind.BOX, Kind.POINT, Kind.IMAGE)}
        return cls(
            scans=len(cases),
            patients=len({case.patient for case in dataset.cases if found[case.name].kinds - {Kind.UNLABELLED}}),
            dense=sum(case.dense for case in cases),
            partial=len(partial),
            slices=sum(int(case.annotated_slices.min()) for case in partial),
            weak={name: count for name, count in weak.items() if count},
        )

    def __str__(self) -> str:
        parts = [f"whole masks of {counted(self.dense, 'scan')}"] * bool(self.dense)
        if self.partial:
            parts.append(f"outlines or scribbles on {counted(self.slices, 'slice')} of {counted(self.partial, 'scan')}")
        parts += [f"{name} in {counted(count, 'scan')}" for name, count in self.weak.items()]
        patients = counted(self.patients, "patient")
        return f"{counted(self.scans, 'scan')}, with annotation of {patients}: {', '.join(parts)}."
