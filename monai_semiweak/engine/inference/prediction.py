"""Segmenting many scans, file to file."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from monai_semiweak.data.formats import find_scans, frames_of, read_scan
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.engine.inference.notices import post_processing, say_failures
from monai_semiweak.engine.inference.outputs import Outputs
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
        dicom_seg: bool = False,
    ) -> None:
        self.model, self.scans, self.output_dir = model, scans, Path(str(output_dir))
        self.outputs = Outputs(self.output_dir, overwrite=overwrite, seg_nrrd=seg_nrrd, dicom_seg=dicom_seg)

    def run(self) -> list[Path]:
        scans = self.outputs.to_predict(self.scans)
        written: list[Future[Path]] = []
        problems = []
        # One file is compressed while the next is predicted.
        with ThreadPoolExecutor(1) as writer:
            for name, paths in tqdm(scans.items(), unit="scan", disable=None, leave=False):
                try:
                    scan = read_scan(paths, channels=len(self.model.plan.channels))
                    labels = self._segment(scan)
                except InputError as error:
                    problems.append(str(error))
                    continue
                if written and isinstance(written[-1].exception(), OSError):
                    break  # such as a full disk; raised below
                written.append(writer.submit(self.outputs.write, name, labels, scan, self.model.plan.classes))
        problems += [str(future.exception()) for future in written if isinstance(future.exception(), InputError)]
        files = [future.result() for future in written if not isinstance(future.exception(), InputError)]
        logger.info(f"Wrote {len(files)} model-labelled file{'s' * (len(files) != 1)} to {self.output_dir}")
        if steps := post_processing(self.model.plan):
            logger.info(f"The labels are {steps}.")
        say_failures(self.model.plan)
        if problems:
            raise InputError("\n  ".join([f"{len(problems)} of {len(self.scans)} scans failed:", *problems]))
        return files

    def _segment(self, scan: Scan) -> np.ndarray:
        """(i, j, k), or (frame, i, j, k) for a cine."""
        if self.model.plan.spatial_dims == 3 and min(scan.shape) == 1:
            raise InputError(f"{scan.source} is a single slice, but this model segments volumes")
        frames = frames_of(scan, len(self.model.plan.channels))
        if len(frames) == 1:
            return self.model.segment(scan)
        logger.info(f"{scan.source} has {len(frames)} frames. Each is segmented by itself, into one 4D file.")
        return np.stack([self.model.segment(frame) for frame in frames])


def scans_for(model: Model, images: Path | str | None) -> dict[str, tuple[Path, ...]]:
    if not images:
        raise InputError("give the images to segment with --dataset_dir")
    return find_scans(Path(str(images)), len(model.plan.channels))
