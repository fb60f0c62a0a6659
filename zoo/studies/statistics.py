"""Intervals and paired tests that count both kinds of noise: the seed, and the test's groups.

A jackknife leaves out one seed, or one whole group, at a time. Both estimates include the noise
of one seed on one group, so that is subtracted once. Degrees of freedom are Satterthwaite's.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from zoo.target import Array

ALPHA = 0.05


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float
    freedom: float

    @property
    def interval(self) -> tuple[float, float]:
        half = float(special.stdtrit(self.freedom, 1 - ALPHA / 2)) * self.error
        return self.value - half, self.value + half

    @property
    def p(self) -> float:
        """Two-sided, against a value of zero."""
        if self.error == 0:
            return float(abs(self.value) < 1e-12)
        return 2 * float(special.stdtr(self.freedom, -abs(self.value) / self.error))


def by_group(scores: Array, groups: Array) -> tuple[Array, Array]:
    """Scores [seeds, N] and group numbers [N] → their sums [seeds, G], and the sizes [G]"""
    return np.stack([np.bincount(groups, row) for row in scores]), np.bincount(groups)


def estimate(sizes: Array, sums: Array, minus: Array | None = None) -> Estimate:
    """The mean score of one model, or its difference from another on the same groups.

    Seeds are not paired across models. A model with one row of sums is taken to have no seed noise.
    """
    total, count = sizes.sum(), len(sizes)
    value, without_group, parts, shared = 0.0, np.zeros(count), [], 0.0
    for sign, own in ((1, sums), (-1, minus)):
        if own is None:
            continue
        seeds, means = len(own), own.sum(axis=1) / total
        left_out = (own.sum(axis=1, keepdims=True) - own) / (total - sizes)
        value, without_group = (
            value + sign * means.mean(),
            without_group + sign * left_out.mean(axis=0),
        )
        if seeds > 1:
            parts.append((means.var(ddof=1) / seeds, seeds - 1))
            residuals = left_out - left_out.mean(axis=0)
            shared += (count - 1) * residuals.var(axis=1).sum() / (seeds * (seeds - 1))
    parts.append((max(0.0, (count - 1) * without_group.var() - shared), count - 1))
    variance = sum(part for part, _ in parts)
    freedom = variance**2 / sum(part**2 / n for part, n in parts) if variance > 1e-24 else 1.0
    return Estimate(float(value), float(variance**0.5) if variance > 1e-24 else 0.0, float(freedom))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false difference among them all is at most `ALPHA`."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [float(p) for p in adjusted.clip(max=1)[np.argsort(order)]]
