"""Reading HDF5 files, which are never written to or locked."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import Array
from zoo.errors import ZooError
from zoo.memory import require_memory


def is_hdf5(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8) == b"\x89HDF\r\n\x1a\n"


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    import h5py

    try:
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        raise ZooError(f"{path} is a damaged or incomplete HDF5 file ({error}).") from error
    with file:
        yield file


def read_array(node: Any) -> Array:
    if node.external or node.is_virtual:
        raise ZooError(
            f"{node.name} in {node.file.filename} points to another file, which is not followed."
        )
    require_memory(node.nbytes, node.name)
    try:
        return np.asarray(node[()])
    except OSError as error:
        raise ZooError(f"{node.name} in {node.file.filename} is damaged ({error}).") from error
