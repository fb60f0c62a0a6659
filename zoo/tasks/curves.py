"""How good probabilities are: their calibration, and the ROC curve."""

from dataclasses import dataclass

import numpy as np

from zoo.io.arrays import Array

BINS = 10


@dataclass(frozen=True, eq=False)
class Reliability:
    """For each bin of equal width that is not empty: its `counts`, its mean `claimed`
    probability, and how often the claim `held`."""

    counts: Array
    claimed: Array
    held: Array

    @classmethod
    def of(cls, truth: Array, chances: Array) -> "Reliability":
        """Of booleans and their probabilities, in any one shape."""
        truth, chances = truth.ravel(), chances.ravel().astype(np.float64)
        bins = (chances * BINS).astype(int).clip(0, BINS - 1)
        counts = np.bincount(bins)
        claimed, held = (np.bincount(bins, values)[counts > 0] for values in (chances, truth))
        counts = counts[counts > 0]
        return cls(counts, claimed / counts, held / counts)

    @property
    def error(self) -> float:
        """The expected calibration error."""
        return float(np.average(np.abs(self.claimed - self.held), weights=self.counts))


def roc(truth: Array, chances: Array, rates: Array) -> Array:
    """The share of positives found at these false positive `rates`, for booleans [N] of both
    kinds and their probabilities [N]. Ties give a slope."""
    order = np.argsort(-chances, kind="stable")
    ends = np.flatnonzero(np.append(np.diff(chances[order]) != 0, True))
    found, false = (np.append(0, np.cumsum(side[order])[ends]) for side in (truth, ~truth))
    return np.asarray(np.interp(rates * false[-1], false, found / found[-1]))
