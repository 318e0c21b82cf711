"""What every reader checks."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from monai_semiweak.errors import InputError

MAX_VOXELS = 2**31  # over all channels: eleven times a 512 x 512 x 735 CT
DEFLATE = 1032  # the most that one byte of zlib or gzip unpacks to
ANY_CODEC = 2**15  # Zstandard's, and far more than any real scan gives under other codecs
SMALL = 2**25  # bytes or pixels: a claim that is cheaper to try than to doubt
_PREAMBLE = re.compile(r"ERROR: |\(0x\w+\): |\[nrrd\] \w+: ")  # ITK puts its call stack before the cause


def size_text(shape: Sequence[int]) -> str:
    return " x ".join(map(str, shape))


def check_size(path: Path, shape: Sequence[int]) -> None:
    """Called with a header's claim, before any voxel is read."""
    if min(shape, default=0) < 1:
        raise InputError(f"{path} holds no voxels (its size is {size_text(shape)}). Export it again.")
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise InputError(
            f"{path} claims {size_text(shape)} voxels, more than the limit of {MAX_VOXELS:,}. "
            "If its header is right, crop it or split it into tiles."
        )


def check_whole(path: Path, needed: int, held: int) -> None:
    """Called before memory is spent on a header's claim, with the bytes of voxels that the file can hold at most."""
    if held < needed:
        raise InputError(
            f"{path} is truncated: its header claims {needed:,} bytes of voxels, and it holds {held:,} at most. "
            "Copy or export it again."
        )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name `path` in whatever a library raises on it; on damaged files they raise errors of every type."""
    if not (path.exists() or "*" in path.name):
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(_PREAMBLE.split(str(error))[-1].split())
        raise InputError(
            f"{path} cannot be read ({cause}). It may be truncated, damaged or of another format than its name says: "
            "copy or export it again."
        ) from error
