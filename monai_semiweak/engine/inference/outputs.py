"""The folder that predictions go to. Nothing in it that a person has drawn or corrected is ever replaced."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from monai_semiweak.data import originals
from monai_semiweak.data.dataset import Classes
from monai_semiweak.data.formats import is_model_labelled, is_untouched, label_path, write_labels
from monai_semiweak.data.formats.folders import is_dicom
from monai_semiweak.data.formats.writing import write_probabilities
from monai_semiweak.data.scan import Scan
from monai_semiweak.errors import InputError
from monai_semiweak.log import counted, logger


@dataclass(frozen=True)
class Outputs:
    folder: Path
    overwrite: bool = False
    seg_nrrd: bool = False
    dicom_seg: bool = False

    def path(self, name: str, source: Path | None) -> Path:
        return label_path(source, self.folder / name, seg_nrrd=self.seg_nrrd, dicom_seg=self.dicom_seg)

    def probabilities(self, name: str) -> Path:
        """In a folder of their own, where nothing takes them for labels."""
        return self.folder / "probabilities" / f"{name}.nii.gz"

    def to_predict(self, scans: Mapping[str, Sequence[Path]]) -> dict[str, Sequence[Path]]:
        """The scans but those whose prediction was corrected. Refuses before any work is done."""
        if self.dicom_seg:
            self._check_dicom(scans)
        inputs = {path.resolve() for paths in scans.values() for path in paths}
        kept = {}
        for name, paths in scans.items():
            target = self.path(name, paths[0])
            if target.resolve() in inputs:
                raise InputError(f"the prediction would replace the image {target}; choose another output folder")
            if (other := self.probabilities(name)).exists() and not is_model_labelled(other):
                raise InputError(f"{other} exists, and no model wrote it; choose another output folder")
            if not target.exists():
                continue
            # Some editors drop the mark from the header; the hidden copy still shows that a model wrote here.
            if not (is_model_labelled(target) or (self.folder / originals.FOLDER / name).is_dir()):
                raise InputError(f"{target} exists, and may be annotation; choose another output folder")
            if not self.overwrite:
                raise InputError(f"{target} exists; choose another output folder, or add --overwrite to replace it")
            if not is_untouched(target):
                kept[name] = target.name
        if kept:
            logger.warning(
                f"Kept {counted(len(kept), 'file')} in {self.folder} that someone has corrected, or may have: "
                f"{', '.join(kept.values())}. To predict such a scan again, move its file away first."
            )
        return {name: paths for name, paths in scans.items() if name not in kept}

    def write(
        self, name: str, labels: np.ndarray, scan: Scan, classes: Classes, levels: np.ndarray | None = None
    ) -> Path:
        """`levels` are the probabilities. Those of an earlier prediction go with it."""
        target = self.path(name, scan.source)
        if target.exists() and not is_untouched(target):
            raise InputError(f"{target} was corrected while its scan was being segmented, so it was kept")
        write_labels(labels, scan, self.folder / name, classes, seg_nrrd=self.seg_nrrd, dicom_seg=self.dicom_seg)
        self.probabilities(name).unlink(missing_ok=True)
        if levels is not None:
            write_probabilities(levels, scan, self.probabilities(name))
        return originals.keep_original(target, scan.source)

    def _check_dicom(self, scans: Mapping[str, Sequence[Path]]) -> None:
        if self.seg_nrrd:
            raise InputError("give either --seg-nrrd or --dicom-seg, not both")
        others = [name for name, paths in scans.items() if not is_dicom(paths[0])]
        if len(others) == len(scans):
            raise InputError("--dicom-seg needs scans that came as DICOM, since a DICOM SEG refers to their images")
        from monai_semiweak.data.formats.dicom_seg import library

        library(next(self.path(name, paths[0]) for name, paths in scans.items() if name not in others))
        if others:
            logger.warning(f"These scans are not DICOM, so their labels take their own format: {', '.join(others)}")
