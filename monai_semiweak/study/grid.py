"""Running a study: all of it, or one job of a cluster's array."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from filelock import Timeout

from monai_semiweak.engine.hardware import choose_device
from monai_semiweak.engine.training.progress import Diverged
from monai_semiweak.errors import InputError
from monai_semiweak.log import logger
from monai_semiweak.shipped import shipped_studies
from monai_semiweak.study.cells import Cell, cells_of, jobs_of
from monai_semiweak.study.design import Study
from monai_semiweak.study.report import Report, write_report
from monai_semiweak.study.runner import Runner, lock_of
from monai_semiweak.study.sources import Data, open_sources

StudyLike = Study | Mapping[str, Any] | Path | str


def run_study(
    study: StudyLike,
    out: Path | str,
    *,
    data: Path | str | None = None,
    job: int | None = None,
    device: torch.device | str | None = None,
    on_step: Callable[[float], None] | None = None,
) -> Report:
    """Make the runs that `out` lacks, and write the tables and plots. Several processes may share `out`.

    Args:
        study: a study file, the name of one that ships, or its keys as a dictionary.
        data: the dataset, in place of the study's own.
        job: make only the run with this number, counted from 1.
        on_step: hears the share of each run's budget that is spent, and may raise to stop the study.
    """
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError("a study does not run under torchrun. Start it once for each GPU, each with its own --device")
    device, out = choose_device(device), Path(out)
    study, cells = _open(study, out, data)
    jobs = jobs_of(cells)
    if job is not None and not 1 <= job <= len(jobs):
        raise InputError(f"this study has jobs 1 to {len(jobs)}, not {job}")
    to_do = [cell for cell in (jobs if job is None else [jobs[job - 1]]) if not cell.scores.is_file()]
    if to_do:
        # The tables of an earlier version of the study must not outlive an interruption.
        write_report(study, cells, out)
    diverged: list[Cell] = []
    checked: set[Data] = set()
    # First the runs that no other process holds; then the rest, which are mostly done by the time they are free.
    for timeout in (0, -1):
        to_do = [cell for cell in to_do if not (cell.scores.is_file() or cell in diverged)]
        for (source, split, _), group in groupby(to_do, lambda cell: (cell.data, cell.split, cell.budget)):
            with TemporaryDirectory(prefix=".cache-", dir=out) as cache:
                (dataset, test), own = source.split(study, split), list(group)
                runner = Runner(dataset, test, device, Path(cache), on_step)
                if source not in checked:
                    runner.check(own[0], [cell for cell in cells if cell.data is source and cell.split == split])
                    checked.add(source)
                for cell in own:
                    try:
                        with suppress(Timeout), lock_of(cell).acquire(timeout=timeout):
                            logger.info(f"\nJob {jobs.index(cell) + 1} of {len(jobs)}: {cell}")
                            runner.run(cell)
                    except Diverged:
                        logger.warning("Its loss is not a number. The study goes on without it.")
                        diverged.append(cell)
    report = write_report(study, cells, out)
    if diverged:
        raise InputError(
            f"{len(diverged)} run(s) diverged and are missing from the tables in {report.folder}, the first being "
            f"{diverged[0]}. Lower optimiser.learning_rate in that method's changes"
        )
    return report


def report_study(study: StudyLike, out: Path | str, *, data: Path | str | None = None) -> Report:
    """Write the tables and plots from the runs that are done, and train nothing."""
    return write_report(*_open(study, Path(out), data), Path(out))


def list_jobs(study: StudyLike, out: Path | str, *, data: Path | str | None = None) -> list[Cell]:
    """The study's distinct runs. Job n is the nth."""
    return jobs_of(_open(study, Path(out), data)[1])


def _open(study: StudyLike, out: Path, data: Path | str | None) -> tuple[Study, list[Cell]]:
    if isinstance(study, Path | str):
        study = Study.load(_file(Path(study)))
    elif not isinstance(study, Study):
        study = Study.parse(study, "the study")
    return study, cells_of(study, open_sources(study, Path(data) if data else None, out), out)


def _file(study: Path) -> Path:
    if found := study if study.is_file() else shipped_studies().get(str(study)):
        return found
    raise InputError(f"there is no file {study}. These studies come with the package: {', '.join(shipped_studies())}")
