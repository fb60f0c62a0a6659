"""Columns that alone give the labels away."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from zoo.data import Array, label_copies, without_missing_marks

GIVEAWAY = "it gives the labels away"

_FEWEST_ROWS, _FEWEST_ALIKE, _MOST_ROWS = 20, 8, 2000


@dataclass(frozen=True)
class _Column:
    """`values` [N] are numbers, or else stand for names. `order` [N] sorts them, and `steps`
    [N - 1] marks where they then change."""

    values: Array
    numeric: bool
    order: Array
    steps: Array
    levels: int

    @classmethod
    def of(cls, cells: Array) -> "_Column":
        numeric = cells.dtype != object
        values = cells if numeric else np.unique(cells, return_inverse=True)[1]
        ordered = values[order := values.argsort()]
        steps = ordered[1:] != ordered[:-1]
        return cls(values, numeric, order, steps, 1 + int(np.count_nonzero(steps)))

    @property
    def recurs(self) -> bool:
        return 4 * self.levels <= len(self.values)

    def decides(self, other: "_Column", by_lookup: bool) -> bool:
        """Whether the other follows from it without exception, by thresholds or `by_lookup`, and
        varies too much for that to be chance."""
        ordered = other.values[self.order]
        changes = ordered[1:] != ordered[:-1]
        thresholds = self.numeric and other.recurs and np.count_nonzero(changes) < other.levels
        if not (thresholds or (by_lookup and self.recurs)) or (changes & ~self.steps).any():
            return False
        commonest = np.unique(ordered, return_counts=True)[1].max()
        return bool(len(ordered) - commonest >= _FEWEST_ALIKE)

    def rescales(self, label: "_Column") -> bool:
        """Whether it is a measured label on another scale, be it rounded."""
        if not (self.numeric and label.numeric and min(self.levels, label.levels) > _FEWEST_ROWS):
            return False
        first, second = self.values - self.values.mean(), label.values - label.values.mean()
        correlation = abs(first @ second) / np.sqrt((first @ first) * (second @ second))
        if not 0.3 < correlation < 0.9999:
            return bool(correlation > 0.3)
        return bool(np.all(label_copies(self.values[:, None], {"label": label.values})))


def _filled(column: Array) -> Array:
    return np.asarray(column != "" if column.dtype == object else np.isfinite(column))


class Giveaways:
    """Judges single columns against the labels of the `trusted` [N] rows."""

    def __init__(self, labels: Mapping[str, Array], trusted: Array) -> None:
        self.labels = []
        for cells in map(without_missing_marks, labels.values()):
            rows = np.flatnonzero(trusted & _filled(cells))
            rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
            self.labels.append((rows, cells[rows], _Column.of(cells[rows])))

    def __contains__(self, cells: Array) -> bool:
        """Whether [N] numbers or categories are a label in another form, or decide one."""
        for rows, label_cells, whole in self.labels:
            known = _filled(own := cells[rows])
            if (count := np.count_nonzero(known)) >= max(_FEWEST_ROWS, len(rows) / 2):
                column = _Column.of(own[known])
                label = whole if count == len(rows) else _Column.of(label_cells[known])
                # Bands of a price come from it, whereas a trait that follows from a class is fair.
                banded = label.levels > _FEWEST_ROWS and label.decides(column, by_lookup=False)
                if banded or column.decides(label, by_lookup=True) or column.rescales(label):
                    return True
        return False
