"""Decoded media waits here between `load` and `extract`."""

import math
import weakref
from tempfile import SpooledTemporaryFile

import numpy as np

from zoo.data import Array

IN_MEMORY = 2**23


class Spool:
    """An array that grows by rows, and moves to a temporary file once it is large."""

    def __init__(self, dtype: type[np.generic], row: tuple[int, ...] = ()) -> None:
        self.dtype, self.row, self._count = dtype, row, 0
        self._row_bytes = np.dtype(dtype).itemsize * math.prod(row)
        self._file = SpooledTemporaryFile(IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self._count

    def extend(self, rows: Array) -> None:
        self._file.seek(self._count * self._row_bytes)
        self._file.write(rows.astype(self.dtype, copy=False).tobytes())
        self._count += len(rows)

    def read(self, start: int, stop: int) -> Array:
        self._file.seek(start * self._row_bytes)
        data = bytearray(self._file.read((stop - start) * self._row_bytes))
        return np.frombuffer(data, self.dtype).reshape(-1, *self.row)
