"""Each feature's ordinary range, and its mean and deviation within that range."""

from dataclasses import dataclass

import numpy as np

from zoo.data.modality import Modality
from zoo.io.arrays import Array

LARGEST = float(np.finfo(np.float32).max)

# In spans of the values: how far beyond them a value is still ordinary, and where it is wild.
_MARGIN, _WILD = 2, 30
_FEWEST_SAMPLES, _MOST_SAMPLES = 20, 4096


@dataclass(frozen=True, eq=False)
class Ranges:
    """[D] each. A value below `low` or above `high` is clipped to it. One below `floor` or above
    `ceiling` is no measurement, as a code such as -9999 is, and counts as missing."""

    low: Array
    high: Array
    floor: Array
    ceiling: Array

    @classmethod
    def unbounded(cls, width: int) -> "Ranges":
        return cls(*np.outer([-1, 1, -1, 1], np.full(width, LARGEST)))

    @classmethod
    def of(cls, modality: Modality, rows: Array) -> "Ranges":
        """From each sample's least and greatest value, so that a brief event is ordinary if
        several samples have one."""
        rows = rows[modality.lengths[rows] > 0]
        if len(rows) < _FEWEST_SAMPLES:
            return cls.unbounded(modality.width)
        least, most = _extremes(modality, rows)
        # The upper side of a column is the lower side of its negative.
        (low, floor), (high, ceiling) = _lower_bounds(least, most), _lower_bounds(-most, -least)
        return cls(*np.clip([low, -high, floor, -ceiling], -LARGEST, LARGEST))

    def outside(self, modality: Modality) -> Array:
        """[D]: how many finite values of each column are beyond the ordinary range."""
        low, high = self.low.astype(np.float32), self.high.astype(np.float32)
        counts = np.zeros(modality.width, dtype=np.int64)
        for block in modality.blocks(np.arange(len(modality))):
            if (beyond := (block < low) | (block > high)).any():
                counts += (beyond & np.isfinite(block)).sum(axis=0)
        return counts


def _extremes(modality: Modality, rows: Array) -> tuple[Array, Array]:
    """[samples, D] each, NaN where a sample has no finite value."""
    least, most = [], []
    for part in modality.parts(rows):
        values = np.where(np.isfinite(part.values), part.values, np.float32("nan"))
        single = len(values) == len(part)
        least.append(values if single else np.fmin.reduceat(values, part.starts))
        most.append(values if single else np.fmax.reduceat(values, part.starts))
    return np.concatenate(least), np.concatenate(most)


def _lower_quantile(values: Array, share: float) -> Array:
    """[D], ignoring NaN. At least the two lowest values are left below it."""
    ordered = np.sort(values[:: 1 + len(values) // _MOST_SAMPLES], axis=0)
    count = (~np.isnan(ordered)).sum(axis=0)
    place = np.minimum(np.maximum(2, share * count), count // 2).astype(int)
    return np.asarray(np.take_along_axis(ordered, place[None], axis=0)[0], np.float64)


def _lower_bounds(least: Array, most: Array) -> tuple[Array, Array]:
    """The `low` and the `floor` of each column."""
    top, bottom = -_lower_quantile(-most, 0.2), _lower_quantile(least, 0.2)
    # A sparse column has a span only in its tails, if at all.
    sparse = ~(top > bottom)
    top[sparse] = -_lower_quantile(-most[:, sparse], 0.01)
    bottom[sparse] = _lower_quantile(least[:, sparse], 0.01)
    spread = top > bottom
    floor = np.where(spread, bottom - _WILD * (top - bottom), -np.inf)
    for column in np.flatnonzero((least < floor).any(axis=0)):
        wild = least[:, column][least[:, column] < floor[column]]
        # Wild values that are many and varied are a heavy tail. One repeated value is a code.
        if len(wild) > 2 and np.unique(wild, return_counts=True)[1].max() < 0.8 * len(wild):
            floor[column] = -np.inf
    real = np.where(least < floor, np.float32("nan"), least)
    edge = _lower_quantile(real, 0.01)
    low = edge - _MARGIN * (top - edge + (bottom - edge))
    low = np.where(spread, low, np.fmin.reduce(real, axis=0))
    return np.fmax(low, floor), floor


def moments(modality: Modality, rows: Array, ranges: Ranges | None = None) -> tuple[Array, Array]:
    """Each column's mean and standard deviation over the real, finite steps, in float64, after
    applying `ranges`. The deviation of a constant column is exactly 0."""
    ranges = ranges or Ranges.unbounded(modality.width)
    low, high, floor, ceiling = np.array(list(vars(ranges).values()), dtype=np.float32)
    count, mean, squares = np.zeros((3, modality.width))
    for block in modality.blocks(rows):
        kept = (block >= floor) & (block <= ceiling)
        values = np.where(kept, block.clip(low, high), 0).astype(np.float64)
        added = kept.sum(axis=0)
        block_mean = values.sum(axis=0) / np.maximum(added, 1)
        shift, share = block_mean - mean, added / np.maximum(count + added, 1)
        values -= block_mean
        values *= kept
        squares += np.einsum("td,td->d", values, values) + shift**2 * count * share
        mean, count = mean + shift * share, count + added
    return mean, np.sqrt(squares / np.maximum(count, 1))
