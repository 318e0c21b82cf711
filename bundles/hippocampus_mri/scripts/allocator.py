import ctypes
import platform
from contextlib import suppress
from functools import cache

import numpy as np

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4


@cache
def keep_freed_memory() -> None:
    """Have glibc reuse up to 1 GB of freed tensors, which it would else hand back and fault in again at each step.

    This holds for the whole process, so only a command line calls it.
    """
    if platform.system() == "Linux" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)
        # NumPy asks Linux for huge pages under a large array. This one is never touched, and leaves the heap marked.
        libc.mallopt(M_MMAP_MAX, 0)
        with suppress(MemoryError):
            np.empty(2**30 - 2**24, np.uint8)
        libc.mallopt(M_MMAP_MAX, 2**16)
