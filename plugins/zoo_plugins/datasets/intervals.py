"""Aligning timed rows to reference intervals, by the CMU SDK's rules and without Python loops."""

from typing import NamedTuple

import numpy as np

from zoo.data import Array

EPSILON = 1e-5
"""Seconds. A shorter interval or overlap does not count."""


class Timed(NamedTuple):
    """`features` [T, ...] with their `intervals` [T, 2]: start and end in seconds."""

    features: Array
    intervals: Array

    def take(self, rows: Array) -> "Timed":
        return Timed(self.features[rows], self.intervals[rows])

    def in_order(self) -> "Timed":
        starts = self.intervals[:, 0]
        return (
            self if (np.diff(starts) >= 0).all() else self.take(np.argsort(starts, kind="stable"))
        )


def overlapping(references: Array, intervals: Array) -> tuple[Array, Array]:
    """For each of `references` [R, 2], the rows of `intervals` [T, 2] that overlap it.

    `intervals` is sorted by start. Returns the row numbers end to end, and their counts [R].
    """
    first = np.searchsorted(np.fmax.accumulate(intervals[:, 1]), references[:, 0], side="right")
    counts = (np.searchsorted(intervals[:, 0], references[:, 1]) - first).clip(min=0)
    owners = np.repeat(np.arange(len(references)), counts)
    rows = np.arange(len(owners)) + (first - (np.cumsum(counts) - counts))[owners]
    ends = np.minimum(references[owners, 1], intervals[rows, 1])
    kept = ends - np.maximum(references[owners, 0], intervals[rows, 0]) > EPSILON
    return rows[kept], np.bincount(owners[kept], minlength=len(references))


def mean_within(references: Array, timed: Timed) -> tuple[Array, Array]:
    """The plain mean [R, D] of the rows that overlap each reference, and their counts [R].
    The mean of no rows is zero."""
    from scipy.sparse import csr_array

    rows, counts = overlapping(references, timed.intervals)
    members = csr_array(
        (np.ones(len(rows)), rows, np.r_[0, np.cumsum(counts)]),
        shape=(len(references), len(timed.features)),
    )
    return members @ timed.features / np.maximum(counts, 1)[:, None], counts
