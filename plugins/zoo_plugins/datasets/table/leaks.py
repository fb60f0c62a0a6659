"""Columns that alone give the labels away."""

from collections.abc import Mapping

import numpy as np

from zoo.data import Array, label_copies, without_missing_marks

GIVEAWAY = "it gives the labels away"

_FEWEST_ROWS, _FEWEST_ALIKE, _MOST_ROWS = 20, 8, 2000


def _in_unbroken_runs(codes: Array, along: Array) -> bool:
    """Whether, in the order of `along` [N], each of the few `codes` [N] takes one stretch, so that
    thresholds on one give the other."""
    counts = np.bincount(codes)
    if 4 * np.count_nonzero(counts) > len(codes) or len(codes) - counts.max() < _FEWEST_ALIKE:
        return False
    order = np.argsort(along)
    changes = np.diff(codes[order]) != 0
    return bool(changes.sum() < np.count_nonzero(counts) and np.diff(along[order])[changes].all())


def _decides(causes: Array, effects: Array) -> bool:
    """Whether the codes `causes` [N] recur, and always with the same one of `effects` [N]."""
    levels = len(np.unique(causes))
    varies = len(effects) - np.bincount(effects).max() >= _FEWEST_ALIKE
    pairs = causes * (effects.max() + 1) + effects
    return bool(varies and 4 * levels <= len(causes) and len(np.unique(pairs)) == levels)


class Giveaways:
    """Judges single columns against the labels of the `trusted` [N] rows."""

    def __init__(self, labels: Mapping[str, Array], trusted: Array) -> None:
        self.labels = []
        for column in map(without_missing_marks, labels.values()):
            rows = np.flatnonzero(trusted & _filled(column))
            rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
            self.labels.append((rows, column[rows], _codes(column[rows])))

    def __contains__(self, column: Array) -> bool:
        """Whether [N] numbers or categories are a label in another form, or decide one without a
        single exception."""
        for rows, label, classes in self.labels:
            known = _filled(values := column[rows])
            if known.sum() >= max(_FEWEST_ROWS, len(rows) / 2) and _gives_away(
                values[known], label[known], classes[known]
            ):
                return True
        return False


def _filled(column: Array) -> Array:
    return np.asarray(column != "" if column.dtype == object else np.isfinite(column))


def _codes(column: Array) -> Array:
    return np.unique(column, return_inverse=True)[1]


def _gives_away(values: Array, label: Array, classes: Array) -> bool:
    codes = _codes(values)
    if _decides(codes, classes) or _decides(classes, codes):
        return True
    if label.dtype != object and _in_unbroken_runs(codes, label):
        return True
    if values.dtype == object:
        return False
    if _in_unbroken_runs(classes, values):
        return True
    if label.dtype == object or not (codes.any() and classes.any()):
        return False
    # Ranks are a quick first test for a label on another scale.
    close = abs(np.corrcoef(codes, classes)[0, 1]) > 0.9
    return close and bool(
        np.logical_and(*label_copies(values[:, None], {"label": label}))[0]
        or (classes.max() > _FEWEST_ROWS and abs(np.corrcoef(values, label)[0, 1]) > 0.9999)
    )
