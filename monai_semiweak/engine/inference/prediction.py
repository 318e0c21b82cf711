"""Segmenting many scans, file to file."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from monai_semiweak.data.formats import find_scans, label_path, read_scan, write_labels
from monai_semiweak.data.formats.guards import reading
from monai_semiweak.data.formats.provenance import is_model_labelled
from monai_semiweak.data.originals import keep_original
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.engine.inference.notices import post_processing, say_failures
from monai_semiweak.errors import InputError
from monai_semiweak.log import logger


class FolderPredictor:
    """Writes one label file a case. A bad file does not stop the rest: all are named in one error at the end."""

    def __init__(
        self,
        model: Model,
        scans: Mapping[str, Sequence[Path]],
        output_dir: Path | str,
        *,
        overwrite: bool = False,
        seg_nrrd: bool = False,
    ) -> None:
        self.model, self.scans, self.output_dir = model, scans, Path(str(output_dir))
        self.overwrite, self.seg_nrrd = overwrite, seg_nrrd

    def run(self) -> list[Path]:
        self._check_outputs()
        written: list[Future[Path]] = []
        problems = []
        # One file is compressed while the next is predicted.
        with ThreadPoolExecutor(1) as writer:
            for name, paths in tqdm(self.scans.items(), unit="scan", disable=None, leave=False):
                try:
                    scan = read_scan(paths)
                    if self.model.plan.spatial_dims == 3 and min(scan.shape) == 1:
                        raise InputError(f"{paths[0]} is a single slice, but this model segments volumes")
                    labels = self.model.segment(scan)
                except InputError as error:
                    problems.append(str(error))
                    continue
                if written:
                    written[-1].result()
                written.append(writer.submit(self._write, labels, scan, self.output_dir / name))
        files = [future.result() for future in written]
        logger.info(f"Wrote {len(files)} model-labelled file{'s' * (len(files) != 1)} to {self.output_dir}")
        if steps := post_processing(self.model.plan):
            logger.info(f"The labels are {steps}.")
        say_failures(self.model.plan)
        if problems:
            raise InputError("\n  ".join([f"{len(problems)} of {len(self.scans)} scans failed:", *problems]))
        return files

    def _write(self, labels: np.ndarray, scan: Scan, stem: Path) -> Path:
        path = write_labels(labels, scan, stem, self.model.plan.classes, seg_nrrd=self.seg_nrrd)
        return keep_original(path, scan.source)

    def _check_outputs(self) -> None:
        inputs = {path.resolve() for paths in self.scans.values() for path in paths}
        targets = [
            label_path(paths[0], self.output_dir / name, seg_nrrd=self.seg_nrrd) for name, paths in self.scans.items()
        ]
        for target in targets:
            if target.resolve() in inputs:
                raise InputError(f"the prediction would replace the image {target}; choose another output folder")
            if target.exists() and not _is_prediction(target):
                raise InputError(f"{target} exists, and may be annotation; choose another output folder")
            if target.exists() and not self.overwrite:
                raise InputError(f"{target} exists; choose another output folder, or add --overwrite to replace it")


def _is_prediction(path: Path) -> bool:
    with reading(path):
        return is_model_labelled(path)


def scans_for(model: Model, images: Path | str | None) -> dict[str, tuple[Path, ...]]:
    if not images:
        raise InputError("give the images to segment with --dataset_dir")
    return find_scans(Path(str(images)), len(model.plan.channels))
