"""Two settings of the process that each can halve the time of a step on a CPU."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_KEPT_BYTES = 2**29


@cache
def reuse_freed_memory() -> None:
    """glibc hands each large tensor back to the system, so that the next step has to fault all
    its pages in again. From now on it keeps freed memory for reuse. That cannot be undone, so
    only processes that belong to zoo call this, and never the library in someone else's."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)


@contextmanager
def without_denormals() -> Iterator[None]:
    """Treat numbers below 1e-38 as zero. Vanishing gradients reach them, and they are very slow.
    Worker threads that torch starts inside the block keep the setting."""
    import torch  # the command line imports this module before it needs torch

    smallest = 5e-324
    already = smallest * 1.0 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(already)
