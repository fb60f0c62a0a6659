"""How much memory there is, for refusing work that cannot fit."""

from pathlib import Path

import psutil

from zoo.errors import ZooError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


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
