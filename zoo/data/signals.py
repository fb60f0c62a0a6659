"""Telling sampled signals, whose steps may be averaged, from sequences of items such as words."""

from collections.abc import Iterable

import numpy as np

from zoo.data.modality import Modality
from zoo.io.arrays import Array

_ROWS, _STEPS = 200, 2000
LONG, WIDE = 32, 50


def _is_smooth(samples: Iterable[Array]) -> bool:
    """Whether, in the median channel, a step correlates with the next by more than a half."""
    changes, spreads = np.zeros((2, 1))
    for sample in samples:
        steps = np.nan_to_num(sample, posinf=0, neginf=0).astype(float)
        changes = changes + np.square(np.diff(steps, axis=0)).sum(axis=0)
        spreads = spreads + steps.var(axis=0) * len(steps)
    varies = spreads > 0
    return bool(varies.any() and (changes < spreads)[varies].mean() >= 0.5)


def is_signal(modality: Modality, rows: Array) -> bool:
    """A sequence that is smooth in these rows, or else both long and narrow."""
    rows = rows[modality.lengths[rows] > 2]
    if modality.kind != "sequence" or not len(rows):
        return False
    if np.median(modality.lengths[rows]) > LONG and modality.width < WIDE:
        return True
    rows = rows[:: -(-len(rows) // _ROWS)]
    return modality.remembered(
        lambda: _is_smooth(modality[row][:_STEPS] for row in rows), "smooth", rows
    )


def only_signals(modalities: Iterable[Modality], rows: Array) -> bool:
    """Whether all that is no vector is a signal, so that no words need their own steps."""
    return all(modality.kind == "vector" or is_signal(modality, rows) for modality in modalities)
