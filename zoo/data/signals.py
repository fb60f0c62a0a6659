"""Telling sampled signals, whose steps may be averaged, from sequences of items such as words."""

from collections.abc import Iterable

import numpy as np

from zoo.data.modality import Modality
from zoo.io.arrays import Array

_ROWS, _STEPS = 200, 2000
LONG, WIDE = 32, 50


def _is_smooth(samples: list[Array]) -> bool:
    """Whether, in the median channel, a step correlates with the next by more than a half."""
    changes = np.sum([np.square(np.diff(steps, axis=0)).sum(axis=0) for steps in samples], axis=0)
    spreads = np.sum([steps.var(axis=0) * len(steps) for steps in samples], axis=0)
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
    spans = zip(modality.starts[rows], modality.lengths[rows].clip(max=_STEPS), strict=True)
    samples = [modality.values[start : start + length].astype(float) for start, length in spans]
    return _is_smooth([np.nan_to_num(steps, posinf=0, neginf=0) for steps in samples])


def only_signals(modalities: Iterable[Modality], rows: Array) -> bool:
    """Whether all that is no vector is a signal, so that no words need their own steps."""
    return all(modality.kind == "vector" or is_signal(modality, rows) for modality in modalities)
