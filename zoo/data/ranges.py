"""Each feature's ordinary range, and its mean and deviation within that range."""

from collections import defaultdict
from collections.abc import Iterator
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
        return cls(*modality.remembered(lambda: _bounds(modality, rows), "ranges", rows))

    def outside(self, modality: Modality) -> Array:
        """[D]: how many finite values of each column are beyond the ordinary range."""
        low, high = self.low.astype(np.float32), self.high.astype(np.float32)

        def count() -> Array:
            counts = np.zeros(modality.width, dtype=np.int64)
            for block in modality.stretches():
                if (beyond := (block < low) | (block > high)).any():
                    counts += (beyond & np.isfinite(block)).sum(axis=0)
            return counts

        return modality.remembered(count, "outside", low, high)


def _extremes(modality: Modality, rows: Array) -> Iterator[Array]:
    """For some samples at a time, [samples, 2 D]: each column's least value, and then the least of
    its negative, whose lower side is its upper one. NaN where a sample has no finite value."""
    for part in modality.parts(rows):
        least = most = np.where(np.isfinite(part.values), part.values, np.float32("nan"))
        if len(least) > len(part):
            least, most = np.fmin.reduceat(least, part.starts), np.fmax.reduceat(most, part.starts)
        yield np.hstack([least, -most])


def _low_quantile(ordered: Array, counts: Array, share: float, skipped: Array | int = 0) -> Array:
    """[K] from ascending [K, samples], of which `counts` [K] are numbers, without the `skipped`
    lowest. At least the two lowest of the others are left below it."""
    count = counts - skipped
    place = skipped + np.minimum(np.maximum(2, share * count), count // 2).astype(int)
    found = ordered[np.arange(len(ordered)), place.clip(max=ordered.shape[1] - 1)]
    return np.where(count > 0, found, np.nan).astype(np.float64)


def _tails(modality: Modality, rows: Array, floor: Array) -> tuple[Array, Array]:
    """[2 D] each: the `floor`, less those that a heavy tail crosses, and the least value."""
    least = np.full(len(floor), np.nan)
    wild: dict[int, Array] = defaultdict(lambda: np.empty(0, np.float32))
    room = np.ones(len(floor), bool)
    for block in _extremes(modality, rows):
        least = np.fmin(least, lowest := np.fmin.reduce(block, axis=0))
        for k in np.flatnonzero((lowest < floor) & room).tolist():
            wild[k] = np.append(wild[k], block[block[:, k] < floor[k], k])
            room[k] = len(wild[k]) < _MOST_SAMPLES
    floor = floor.copy()
    for k, values in wild.items():
        # Wild values that are many and varied are a heavy tail. One repeated value is a code.
        if len(values) > 2 and np.unique(values, return_counts=True)[1].max() < 0.8 * len(values):
            floor[k] = -np.inf
    return floor, least


def _bounds(modality: Modality, rows: Array) -> Array:
    """[4, D], in the order of `Ranges`. The quantiles are those of an even sample."""
    width, sampled, filled = modality.width, rows[:: 1 + len(rows) // _MOST_SAMPLES], 0
    ordered = np.empty((2 * width, len(sampled)), np.float32)
    for block in _extremes(modality, sampled):
        ordered[:, filled : filled + len(block)] = block.T
        filled += len(block)
    ordered.sort(axis=1)
    counts = len(sampled) - np.count_nonzero(np.isnan(ordered), axis=1)
    bottom, tail = (_low_quantile(ordered, counts, share) for share in (0.2, 0.01))
    # A sparse column has a span only in its tails, if at all.
    bottom = np.where(-np.roll(bottom, width) > bottom, bottom, tail)
    top = -np.roll(bottom, width)
    spread = top > bottom
    floor, least = _tails(
        modality, rows, np.where(spread, bottom - _WILD * (top - bottom), -np.inf)
    )
    edge = _low_quantile(ordered, counts, 0.01, np.count_nonzero(ordered < floor[:, None], axis=1))
    low = np.where(spread, edge - _MARGIN * (top - edge + (bottom - edge)), least)
    sides = np.stack([np.fmax(low, floor), floor]).reshape(4, width)
    return np.asarray(np.clip(sides * [[1], [-1], [1], [-1]], -LARGEST, LARGEST))


def moments(modality: Modality, rows: Array, ranges: Ranges | None = None) -> tuple[Array, Array]:
    """Each column's mean and standard deviation over the real, finite steps, in float64, after
    applying `ranges`. The deviation of a constant column is exactly 0."""
    ranges = ranges or Ranges.unbounded(modality.width)
    bounds = np.array(list(vars(ranges).values()), dtype=np.float32)
    found = modality.remembered(lambda: _moments(modality, rows, bounds), "moments", rows, bounds)
    return found[0].copy(), found[1].copy()


def _moments(modality: Modality, rows: Array, bounds: Array) -> tuple[Array, Array]:
    low, high, floor, ceiling = bounds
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
