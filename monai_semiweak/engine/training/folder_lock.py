"""Taking a run's folder for one process, without harming what is in it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from monai_semiweak.engine.run_folder import RunFolder
from monai_semiweak.errors import InputError
from monai_semiweak.log import log_to_file, logger

LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def check_available(folder: RunFolder, resume: bool) -> None:
    root = folder.root
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file; choose a folder for the run")
    if not root.exists() or {path.name for path in root.iterdir()} <= LITTER:
        return
    is_run = folder.log.is_file() or [path.name for path in root.iterdir()] == [folder.private.name]
    if not is_run or (folder.weights.exists() and not folder.checkpoint.exists()):
        raise InputError(f"{root} is not empty, and holds no run that can be resumed; choose a new folder")
    with _lock(folder):
        if not resume:
            raise InputError(f"{root} already holds a run; add --resume to go on with it, or choose a new folder")


@contextmanager
def hold_folder(folder: RunFolder, resume: bool) -> Iterator[None]:
    """Hold the folder and write its log. However the process is stopped, say how to go on."""
    folder.private.mkdir(parents=True, exist_ok=True)
    with _lock(folder):
        if folder.log.exists() and not resume:
            raise InputError(f"another run has just used {folder.root}; choose a new folder")
        with log_to_file(folder.log), _terminate_like_interrupt():
            try:
                yield
            except (KeyboardInterrupt, OSError):
                kept = "Its last checkpoint is whole. " if folder.checkpoint.exists() else ""
                logger.warning(f"The run in {folder.root} has stopped. {kept}Add --resume to go on.")
                raise


@contextmanager
def _lock(folder: RunFolder) -> Iterator[None]:
    try:
        lock = FileLock(folder.private / "lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"another run is using {folder.root}; wait for it, or choose a new folder") from None
    with lock:
        yield


@contextmanager
def _terminate_like_interrupt() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
