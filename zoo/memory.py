"""How much memory there is, for refusing work that cannot fit, and how it is reused."""

import ctypes
import platform
from functools import cache
from pathlib import Path

import psutil

from zoo.errors import ZooError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_NEVER = -1  # a large model frees gigabytes in every step


def total_memory() -> int:
    """Bytes of memory on this machine, or in this container if that is less."""
    total: int = psutil.virtual_memory().total
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    return min(total, int(limit)) if limit.isdigit() else total


def gigabytes(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size < 1e18 else "over a billion GB"


def require_memory(size: int, what: str) -> None:
    """Refuse to read `what` if its declared size in bytes exceeds the memory."""
    if size > 1e8 and size > total_memory():
        raise ZooError(
            f"{what} needs {gigabytes(size)}, and this machine has {gigabytes(total_memory())}. "
            "Convert it on a larger machine with `zoo data convert`; the result is read from disk."
        )


@cache
def reuse_freed_memory() -> None:
    """glibc hands each large tensor back to the system, so that the next step has to fault all
    its pages in again. From now on it keeps freed memory for reuse. That cannot be undone, so
    only processes that belong to zoo call this, and never the library in someone else's."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, _NEVER)


def return_freed_memory() -> None:
    """Hand what was kept for reuse back to the system, as between two jobs."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
