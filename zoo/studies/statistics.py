"""Intervals and paired tests that count both kinds of noise: the seed, and the test's groups.

A jackknife leaves out one seed, or one whole group, at a time. Both estimates include the noise
of one seed on one group, so that is subtracted once. Degrees of freedom are Satterthwaite's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from zoo.io.arrays import Array

ALPHA = 0.05
FEW_SEEDS, FEW_GROUPS = 3, 10
"""With fewer, finding no difference says nothing."""
# Set by simulation, in benchmarks/significance.py. Two seeds often agree by chance.
_RIVAL_ERRORS, _FREEDOM_OF_FEW_SEEDS = 6, 2
_MOST_BLOCKS = 50


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float
    freedom: float
    groups: int
    samples: int

    @property
    def _quantile(self) -> float:
        return float(special.stdtrit(self.freedom, 1 - ALPHA / 2))

    @property
    def error_interval(self) -> tuple[float, float] | None:
        """For a score from 0 upwards. None if no spread was seen, which does not make it exact."""
        return (found := self.interval) and (max(0.0, found[0]), found[1])

    @property
    def interval(self) -> tuple[float, float] | None:
        """For a score without bounds."""
        half = self._quantile * self.error
        return (self.value - half, self.value + half) if self.error else None

    @property
    def correlation_interval(self) -> tuple[float, float] | None:
        """For a score from -1 to 1, by Fisher's transformation."""
        if not self.error or abs(self.value) >= 1:
            return None
        middle, half = np.arctanh(self.value), self._quantile * self.error / (1 - self.value**2)
        return float(np.tanh(middle - half)), float(np.tanh(middle + half))

    @property
    def share_interval(self) -> tuple[float, float]:
        """For a score from 0 to 1: Wilson's interval, for as many independent samples as would
        give this error. If no spread was seen, each group counts as one."""
        share = min(1.0, max(0.0, self.value))
        spread = share * (1 - share)
        count = min(self.samples, spread / self.error**2) if self.error and spread else self.groups
        pull = self._quantile**2 / count
        middle, half = share + pull / 2, (pull * spread + pull**2 / 4) ** 0.5
        low, high = (middle - half) / (1 + pull), (middle + half) / (1 + pull)
        return max(0.0, min(share, low)), min(1.0, max(share, high))

    @property
    def p(self) -> float:
        """Two-sided, against a value of zero. With no spread, it is that of the groups' signs."""
        if self.error == 0:
            return 1.0 if abs(self.value) < 1e-12 else 0.5 ** (self.groups - 1)
        return 2 * float(special.stdtr(self.freedom, -abs(self.value) / self.error))


def by_group(scores: Array, groups: Array) -> tuple[Array, Array]:
    """Scores [seeds, N] and group numbers [N] → their sums [seeds, G], and the sizes [G]"""
    return np.stack([np.bincount(groups, row) for row in scores]), np.bincount(groups)


def in_blocks(groups: Array) -> Array:
    """Group numbers [N] → the numbers [N] of a few seeded blocks of whole groups, for a score that
    must be computed again for each one that is left out."""
    return np.asarray(np.random.default_rng(0).permutation(groups.max() + 1)[groups] % _MOST_BLOCKS)


def as_sums(score: Callable[[Array], float | None], groups: Array) -> Array | None:
    """For a score that is no mean over samples, such as F1: sums [G] that stand in for it, since
    they give the same value, and to first order the same without each group. `score` takes the
    rows to keep [N]. None if it is undefined."""
    if (whole := score(groups >= 0)) is None:
        return None
    sizes, total = np.bincount(groups), len(groups)
    found = (score(groups != group) for group in range(len(sizes)))
    without = np.array([whole if value is None else value for value in found])
    sums = total * whole - (total - sizes) * without
    return np.asarray(sums + sizes * (whole - sums.sum() / total))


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
    if variance <= max(1e-24, (1e-6 * value) ** 2):  # no more than float32's rounding
        return Estimate(float(value), 0.0, count - 1, count, int(total))
    freedom = variance**2 / sum(part**2 / n for part, n in parts)
    # Few groups often look alike by chance, and then the formula claims too much.
    freedom = min(freedom, count - 1) if count < FEW_GROUPS else freedom
    return Estimate(float(value), float(variance**0.5), float(freedom), count, int(total))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false difference among them all is at most `ALPHA`."""
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [float(p) for p in adjusted.clip(max=1)[np.argsort(order)]]


@dataclass(frozen=True)
class Contrast:
    """The best row's `lead` over another. `too_few` says that it is not significant, but that
    there are too few seeds or groups to call it noise."""

    lead: Estimate
    p: float
    p_holm: float
    too_few: bool

    @property
    def significant(self) -> bool:
        return self.p_holm < ALPHA


def rivals(validation: Sequence[Array]) -> int:
    """How many rows could have taken the best one's place with other seeds, given each row's
    validation scores [seeds], where higher is better."""
    means = np.array([scores.mean() for scores in validation])
    variances = np.array([s.var(ddof=1) / len(s) if len(s) > 1 else np.inf for s in validation])
    best = means.argmax()
    return (
        int((means[best] - means <= _RIVAL_ERRORS * (variances[best] + variances) ** 0.5).sum()) - 1
    )


def contrasts(sizes: Array, best: Array, others: Sequence[Array], rivals: int) -> list[Contrast]:
    """Test the sums [seeds, G] of the row that is best on validation against each of `others`,
    where higher is better.

    Seeds that are lucky on validation are lucky on test too. So a lead counts only beyond what
    the luckiest of its `rivals` would owe to its seeds, which is Blom's expected maximum.
    """
    seed_error = (best.sum(axis=1) / sizes.sum()).std(ddof=1) / len(best) ** 0.5
    luck = seed_error * special.ndtri((rivals - 0.375) / (rivals + 0.25)) if rivals else 0.0
    leads = [estimate(sizes, best, other) for other in others]
    few_seeds = [len(best) < FEW_SEEDS or 1 < len(other) < FEW_SEEDS for other in others]
    earned = [
        replace(
            lead,
            value=lead.value - min(luck, max(0.0, lead.value)),
            freedom=min(lead.freedom, _FREEDOM_OF_FEW_SEEDS) if few else lead.freedom,
        )
        for lead, few in zip(leads, few_seeds, strict=True)
    ]
    adjusted = holm([e.p for e in earned])
    if_spread_were_known = holm([replace(e, freedom=1e9).p for e in earned])
    found = []
    for k in range(len(others)):
        few = few_seeds[k] or len(sizes) < FEW_GROUPS or if_spread_were_known[k] < ALPHA
        found.append(Contrast(leads[k], earned[k].p, adjusted[k], few and adjusted[k] >= ALPHA))
    return found


def ranks(merits: Array) -> Array:
    """[N] → ranks from 1 for the highest. Ties share their mean rank, and NaN is last."""
    merits = np.nan_to_num(merits, nan=-np.inf)
    above, level = ((merits > merits[:, None]).sum(axis=1), (merits == merits[:, None]).sum(axis=1))
    return np.asarray(above + (level + 1) / 2)


def critical_difference(models: int, data_sets: int) -> float:
    """Nemenyi's: two mean ranks that are closer than this cannot be told apart."""
    from scipy.stats import studentized_range

    quantile = studentized_range.ppf(1 - ALPHA, models, np.inf)
    return float(quantile * (models * (models + 1) / (12 * data_sets)) ** 0.5)
