"""Vectors and sequences that are written into one cell."""

import re

import numpy as np

from zoo.data import Array
from zoo.errors import ZooError
from zoo_plugins.datasets.table.cells import Cells, is_missing

_INNERMOST = re.compile(r"[\[(]([^\[\]()]*)[\])]")


def parse_vector(cell: str) -> Array | None:
    """`1 2`, `1;2` or `[1, 2]` as [D], and `[[1, 2], [3, 4]]` as [T, D]. None for anything else."""
    rows = _INNERMOST.findall(cell)
    if rows and _INNERMOST.sub("", cell).strip("[](), \n"):
        return None
    try:
        values = np.array([re.sub("[,;]", " ", row).split() for row in rows or [cell]], np.float64)
    except ValueError:
        return None
    return values if len(rows) > 1 or re.match(r"[\[(]\s*[\[(]", cell) else values[0]


def read_vectors(cells: Cells, name: str) -> list[Array | None]:
    """One array for each row, or None where its cell is empty."""
    if cells.table.is_nested(name):
        rows = cells.table.columns[name].to_pylist()
        try:
            return [None if row is None else np.array(row, np.float64) for row in rows]
        except (TypeError, ValueError) as error:
            raise ZooError(
                f"{cells.table.typed[name]} holds no lists of numbers of one width ({error})."
            ) from error
    arrays = []
    for row, cell in enumerate(cells.table.strings(name)):
        arrays.append(None if is_missing(cell) else parse_vector(cell))
        if arrays[-1] is None and not is_missing(cell):
            raise cells.fault(name, row, "which is no list of numbers. Correct it.")
    return arrays
