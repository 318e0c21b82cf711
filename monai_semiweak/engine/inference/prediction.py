"""Segmenting many scans, file to file."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from monai_semiweak.data.formats import find_scans, frames_of, read_scan
from monai_semiweak.data.scan import Scan
from monai_semiweak.engine.inference.loading import load_model
from monai_semiweak.engine.inference.model import Model
from monai_semiweak.engine.inference.notices import post_processing, say_failures
from monai_semiweak.engine.inference.outputs import Outputs
from monai_semiweak.engine.inference.review.confidence import expected_dice
from monai_semiweak.engine.inference.review.results import Review
from monai_semiweak.engine.inference.review.reviewer import Reviewer
from monai_semiweak.errors import InputError
from monai_semiweak.log import logger


class _Frame(NamedTuple):
    """What is kept of a prediction while the next is made. `levels` are its probabilities, if they were asked for."""

    labels: np.ndarray
    confidence: np.ndarray
    levels: np.ndarray | None


class FolderPredictor:
    """Writes one label file a case, and then the table and the page of `review`.

    A bad file does not stop the rest: all are named in one error at the end.
    """

    def __init__(
        self,
        model: Model,
        scans: Mapping[str, Sequence[Path]],
        output_dir: Path | str,
        *,
        overwrite: bool = False,
        seg_nrrd: bool = False,
        dicom_seg: bool = False,
        probabilities: bool = False,
        spacing: Sequence[float] | None = None,
    ) -> None:
        self.model, self.scans, self.output_dir, self.spacing = model, scans, Path(str(output_dir)), spacing
        self.outputs = Outputs(self.output_dir, overwrite=overwrite, seg_nrrd=seg_nrrd, dicom_seg=dicom_seg)
        self.probabilities = probabilities

    def run(self) -> list[Path]:
        scans = self.outputs.to_predict(self.scans)
        reviewer = Reviewer(self.model.plan, self.model.training_scans, len(self.scans))
        written: list[Future[Path]] = []
        problems = []
        # One file is compressed and measured while the next is predicted.
        with ThreadPoolExecutor(1) as writer:
            for name, paths in tqdm(scans.items(), unit="scan", disable=None, leave=False):
                try:
                    scan = read_scan(paths, channels=len(self.model.plan.channels), spacing=self.spacing)
                    frames = self._segment(scan)
                except InputError as error:
                    problems.append(str(error))
                    continue
                if written and isinstance(written[-1].exception(), OSError):
                    break  # such as a full disk; raised below
                written.append(writer.submit(self._write, name, scan, frames, reviewer))
        problems += [str(future.exception()) for future in written if isinstance(future.exception(), InputError)]
        files = [future.result() for future in written if not isinstance(future.exception(), InputError)]
        logger.info(f"Wrote {len(files)} model-labelled file{'s' * (len(files) != 1)} to {self.output_dir}")
        if steps := post_processing(self.model.plan):
            logger.info(f"The labels are {steps}.")
        say_failures(self.model.plan)
        for name, paths in self.scans.items():
            if name not in scans:
                reviewer.add_corrected(name, self.outputs.path(name, paths[0]), paths)
        self.review = reviewer.finish(self.output_dir) or Review(classes=self.model.plan.classes, cases=())
        if problems:
            raise InputError("\n  ".join([f"{len(problems)} of {len(self.scans)} scans failed:", *problems]))
        return files

    def _segment(self, scan: Scan) -> list[_Frame]:
        if self.model.plan.spatial_dims == 3 and min(scan.shape) == 1:
            raise InputError(f"{scan.source} is a single slice, but this model segments volumes")
        frames = frames_of(scan, len(self.model.plan.channels))
        if len(frames) > 1:
            logger.info(f"{scan.source} has {len(frames)} frames. Each is segmented by itself, into one 4D file.")
        return list(map(self._segment_frame, frames))

    def _segment_frame(self, frame: Scan) -> _Frame:
        found = self.model.predict(frame)
        confidence = expected_dice(found.probabilities.numpy(), self.model.plan.classes.background)
        levels = found.grid.probabilities(found.probabilities) if self.probabilities else None
        return _Frame(found.labels, confidence, levels)

    def _write(self, name: str, scan: Scan, frames: Sequence[_Frame], reviewer: Reviewer) -> Path:
        labels, confidence, levels = zip(*frames)
        if len(frames) == 1:
            whole, probabilities = labels[0], levels[0]
        else:
            whole, probabilities = np.stack(labels), np.stack(levels, -1) if self.probabilities else None
        file = self.outputs.write(name, whole, scan, self.model.plan.classes, probabilities)
        reviewer.add(name, file, scan, labels, confidence)
        return file


def predict(
    bundle: Path | str,
    images: Path | str,
    out: Path | str,
    *,
    device: torch.device | str | None = None,
    **options: bool,
) -> Review:
    """What `semiweak predict` does. `options` are those of `FolderPredictor`, such as `probabilities`."""
    from monai_semiweak.data.layouts import scans_in, spacing_in

    model, images = load_model(bundle, device), Path(images)
    scans = scans_in(images, len(model.plan.channels))
    predictor = FolderPredictor(model, scans, out, spacing=spacing_in(images), **options)
    predictor.run()
    return predictor.review


def scans_for(model: Model, images: Path | str | None) -> dict[str, tuple[Path, ...]]:
    if not images:
        raise InputError("give the images to segment with --dataset_dir")
    return find_scans(Path(str(images)), len(model.plan.channels))
