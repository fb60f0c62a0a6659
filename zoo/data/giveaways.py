"""Features that are only the label in another form."""

from collections.abc import Mapping

import numpy as np

from zoo.data.dataset import Dataset
from zoo.io.arrays import Array, is_text
from zoo.tasks.labels import has_label

_FEWEST_ROWS, _MOST_ROWS, _FEWEST_ALIKE = 20, 500, 8


def _follows(values: Array, label: Array) -> Array:
    """[N, D] and [N] → [D], true for the columns that the label alone decides."""
    levels, codes = np.unique(label, return_inverse=True)
    order = np.argsort(codes, kind="stable")
    steps, tied = np.diff(values[order], axis=0), np.diff(codes[order]) == 0
    signs = np.sign(steps) * (np.abs(steps) > 1e-6 * np.ptp(values, axis=0))
    settled = ~signs[tied].any(axis=0)
    if len(levels) <= len(label) / 4:
        return np.asarray(settled)
    # Few labels recur, so it must also turn at most once along them.
    rose, fell = (np.logical_or.accumulate(signs == sign) for sign in (1, -1))
    wavers = (fell & (signs > 0)).any(axis=0) & (rose & (signs < 0)).any(axis=0)
    return np.asarray(settled & ~wavers & (not is_text(label)))


def label_copies(values: Array, labels: Mapping[str, Array]) -> tuple[Array, Array]:
    """For each column of [N, D]: whether it follows from a label, and if so whether it varies
    enough for that to be no chance."""
    rows = np.flatnonzero(has_label(labels) & np.isfinite(values).all(axis=1))
    if len(rows) < _FEWEST_ROWS:
        return np.zeros(values.shape[1], bool), np.ones(values.shape[1], bool)
    values = values[rows].astype(np.float64)
    follows = np.logical_or.reduce([_follows(values, label[rows]) for label in labels.values()])
    if not follows.any():
        return follows, np.ones(values.shape[1], bool)
    ordered = np.sort(values, axis=0)
    unusual = (ordered != ordered[len(ordered) // 2]).sum(axis=0)
    # One-hot columns of many classes are each rare, but together they vary.
    together = follows.all() and unusual.sum() >= _FEWEST_ALIKE
    return follows, (unusual >= _FEWEST_ALIKE) | (together & (unusual > 0))


def find_giveaways(
    dataset: Dataset, targets: tuple[str, ...], rows: Array
) -> tuple[list[str], list[str]]:
    """Judged on `rows`: the modalities that hold nothing but the labels, and any single columns
    of the others that do."""
    rows = rows[np.sort(np.random.default_rng(0).permutation(len(rows))[:_MOST_ROWS])]
    whole, single = [], []
    for name, modality in dataset.modalities.items():
        if modality.numeric:
            own = rows[modality.lengths[rows] > 0]
            starts, labels = modality.starts[own], dataset.labels(targets, own)
            follows, varies = label_copies(
                modality.values[starts + modality.lengths[own] // 2], labels
            )
            first = label_copies(modality.values[starts], labels)[0] if follows.any() else follows
            if (follows & first).all() and varies.any():
                whole.append(name)
            else:
                columns = np.flatnonzero(follows & first & varies)
                single += [
                    modality.columns[k] if modality.columns else f"{name}[{k}]" for k in columns
                ]
    return whole, single
