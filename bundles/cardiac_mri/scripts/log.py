import logging
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

logger = logging.getLogger("monai_semiweak")
logger.setLevel(logging.DEBUG)


class _Console(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(self.format(record))
        sys.stdout.flush()


class _File(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """On a full disk, the line that says so must not drown in tracebacks."""


_console = _Console(logging.INFO)


def log_to_console() -> None:
    """Print what the package has to say, above any progress bar."""
    # An exported bundle's copy of this module shares the logger.
    if not any(type(handler).__name__ == _Console.__name__ for handler in logger.handlers):
        logger.addHandler(_console)
    logger.propagate = False


@contextmanager
def log_to_file(path: Path) -> Iterator[None]:
    with closing(_File(path, encoding="utf-8", errors="replace")) as handler:
        handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        logger.addHandler(handler)
        try:
            yield
        finally:
            logger.removeHandler(handler)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
