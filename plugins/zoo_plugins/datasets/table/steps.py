"""Tables of features, in which the rows of one sample are its steps."""

from collections.abc import Collection

import numpy as np

from zoo.data import Array
from zoo_plugins.datasets.table import features
from zoo_plugins.datasets.table.cells import Cells


def sort_columns(
    cells: Cells, taken: Collection[str], format_1: bool
) -> tuple[list[str], dict[str, str]]:
    """The columns that are features, and why each of the others is none."""
    notes, reasons = features.bookkeeping(cells.table, format_1), {}
    for name in cells.table.columns:
        if name in notes:
            reasons[name] = "it is an extractor's note of time or status"
        elif reason := features.why_not_input(name, format_1):
            reasons[name] = reason
        elif name not in taken and not cells.holds_numbers(name):
            reasons[name] = "it holds no numbers"
    chosen = (name for name in cells.table.columns if name not in reasons and name not in taken)
    return features.in_natural_order(chosen), reasons


def order_steps(cells: Cells, owners: Array) -> tuple[Array, bool]:
    """The rows by `owners` [R] and then by any time column, and whether a time occurs twice in
    one sample. Such times cannot order it, so the file does."""
    if not (name := features.time_column(cells.table)):
        return np.argsort(owners, kind="stable"), False
    times = cells.metadata(name)
    if times.dtype == object:  # dates and clock times sort as text if they have one width
        whole = [text.partition(".")[0] for text in times]
        sortable = len(set(map(len, whole))) == 1 and "/" not in whole[0]
        times = np.unique(times, return_inverse=True)[1] if sortable else np.arange(len(times))
    order = np.lexsort((times, owners))
    tied = (np.diff(owners[order]) == 0) & ~(np.diff(times[order]) > 0)
    unclear = np.isin(owners, owners[order][1:][tied])
    return np.lexsort((np.where(unclear, 0, times), owners)), bool(tied.any())
