"""Features that lie in one file for each sample."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import Array, Modality, Source, as_float32
from zoo.errors import ZooError, listing
from zoo_plugins.datasets.npz import read_npy
from zoo_plugins.datasets.table import features, steps
from zoo_plugins.datasets.table.cells import Cells
from zoo_plugins.datasets.table.files import Dialect, read_table
from zoo_plugins.datasets.table.roles import JOINT, find_columns

SUFFIXES = (".npy", ".csv", ".tsv", ".mat")


def visible_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _numbers(name: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,18}", name)))


def files_by_id(files: Sequence[Path], ids: Array) -> list[Path | None]:
    """Each id's file, found among `files`, so that an id is never used as a path. An id of several
    columns, such as 3 and 12, also finds `3_12` or `dia3_utt12`."""
    by_stem = {path.stem: path for path in files}
    by_numbers: dict[tuple[int, ...], Path | None] = {}
    for path in files if any(JOINT in sample for sample in ids) else ():
        by_numbers[_numbers(path.stem)] = None if _numbers(path.stem) in by_numbers else path

    def find(sample: str) -> Path | None:
        spellings = (sample, sample.replace(JOINT, "_"), re.sub(r"\.[A-Za-z]\w{1,3}$", "", sample))
        found = next((by_stem[name] for name in spellings if name in by_stem), None)
        numbered = JOINT in sample and sample.replace(JOINT, "").isdigit()
        return found or (by_numbers.get(_numbers(sample)) if numbered else None)

    return list(map(find, ids))


def _read_npy(path: Path) -> Array:
    with path.open("rb") as file:
        return as_float32(read_npy(file, path.stat().st_size))


def _read_mat(path: Path) -> Array:
    from scipy.io import loadmat

    arrays = {
        name: value
        for name, value in loadmat(path).items()
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.size > 1
    }
    if len(arrays) != 1:
        raise ValueError(f"it needs one array of numbers, but has {listing(arrays)}")
    return as_float32(*arrays.values())


def _load(path: Path) -> Array:
    try:
        return _read_mat(path) if path.suffix.lower() == ".mat" else _read_npy(path)
    except Exception as error:  # SciPy raises many kinds
        raise ZooError(f"{path} is damaged, or holds no array of numbers ({error}).") from error


class Clips:
    """Reads one modality's files. `decided` holds what was guessed for it, or receives that."""

    def __init__(
        self, source: Source, dialect: Dialect, decimal: str | None, decided: dict[str, Any]
    ) -> None:
        self.source, self.dialect, self.decimal, self.decided = source, dialect, decimal, decided
        self.left_out: dict[str, str] = {}

    def _from_table(self, path: Path) -> Array:
        table = read_table(path, self.dialect, headless=True)
        cells = Cells(table, np.full(len(table), path.stem), self.decimal)
        if "columns" not in self.decided:
            names = steps.sort_columns(cells, ("id",), False)[0]
            self.decided["columns"] = [table.typed[name] for name in names]
        found = find_columns(table, self.decided["columns"])
        if not found or not all(found):
            lacking = (n for n, key in zip(self.decided["columns"], found, strict=True) if not key)
            raise ZooError(f"{path} lacks the columns of features ({listing(lacking, 5)}).")
        if unused := table.columns.keys() - set(found) - self.left_out.keys():
            reasons = steps.sort_columns(cells, found, False)[1]  # type: ignore[arg-type]
            self.left_out |= {n: reasons.get(n, "other files lack it") for n in sorted(unused)}
        values = cells.matrix([key for key in found if key])
        return np.asarray(values[steps.order_steps(cells, np.zeros(len(table)))[0]])

    def _time_first(self, arrays: list[Array | None]) -> list[Array | None]:
        """MATLAB arrays have time on any axis: it is the one whose length differs between files."""
        shapes = {array.shape for array in arrays if array is not None}
        if "time_axis" not in self.decided and shapes:
            varying = [
                k for k, sizes in enumerate(zip(*shapes, strict=False)) if len(set(sizes)) > 1
            ]
            first = next(iter(shapes))
            vector = not varying and np.prod(first) == max(first)
            self.decided["time_axis"] = None if vector else varying[0] if varying else 0
        axis = self.decided.get("time_axis")

        def turned(array: Array) -> Array:
            if axis is None or axis >= array.ndim:
                return array.ravel()
            return np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1)

        return [None if array is None else turned(array) for array in arrays]

    def read(self, paths: Sequence[Path | None], ids: Array, origin: str) -> Modality:
        paths = [path if path and self.source.watch(path).is_file() else None for path in paths]
        suffixes = {path.suffix.lower() for path in paths if path}
        load = self._from_table if suffixes & {".csv", ".tsv"} else _load
        loaded = {path: load(path) for path in sorted({path for path in paths if path})}
        arrays = [loaded[path] if path else None for path in paths]
        return features.from_arrays(
            self._time_first(arrays) if ".mat" in suffixes else arrays, ids, origin
        )
