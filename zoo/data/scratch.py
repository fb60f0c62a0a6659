"""The cache's folder, and arrays that lie there because they may be too large for memory."""

import os
from collections.abc import Iterable
from pathlib import Path
from tempfile import SpooledTemporaryFile

import numpy as np
from platformdirs import user_cache_path

from zoo.io.arrays import Array

HELD_BYTES = 2**26


def cache_folder() -> Path:
    return Path(os.environ.get("ZOO_CACHE_DIR") or user_cache_path("fusion-zoo")).absolute()


def spooled(blocks: Iterable[Array]) -> Array:
    """The float32 values of all blocks, flat. Many are mapped, read-only, from a nameless file at
    the cache's place, since the system's temporary folder may itself be in memory."""
    places = (cache_folder(), *cache_folder().parents)
    folder = next((str(p) for p in places if os.access(p, os.W_OK)), None)
    with SpooledTemporaryFile(HELD_BYTES, dir=folder) as file:
        for block in blocks:
            file.write(np.ascontiguousarray(block, np.float32).ravel().data)
        size = file.tell()
        file.seek(0)
        if size > HELD_BYTES:
            return np.asarray(np.memmap(file, np.float32, "r"))
        values = np.empty(size // 4, np.float32)
        file.readinto(values.data)
        return values
