"""What classification and multilabel tasks do about rare classes."""

from abc import abstractmethod
from dataclasses import replace
from typing import Self

import numpy as np

from zoo.io.arrays import Array
from zoo.tasks.target import Target

# A class is rare if another is this many times as common. Counts below the floor say little.
_RARE_RATIO, _COUNT_FLOOR = 4, 5
_CORRECTED = ("balanced_accuracy", "f1", "f1_macro", "f1_micro")


class Discrete(Target):
    @abstractmethod
    def counts(self, labels: Array) -> Array:
        """[questions, answers]: how often each class, or each side of each label, occurs."""

    @abstractmethod
    def decide(self, probabilities: Array) -> Array:
        """[N, K] → class numbers [N], or whether each label is present [N, K]"""

    def with_shares(self, labels: Array) -> Self:
        counts = self.counts(labels).clip(min=_COUNT_FLOOR).astype(np.float64)
        if (counts.max(axis=1) <= _RARE_RATIO * counts.min(axis=1)).all():
            return self
        shares = (counts / counts.sum(axis=1, keepdims=True)).T.ravel()
        return replace(self, shares=tuple(shares[: self.outputs].tolist()))

    def with_best_correction(self, labels: Array, predictions: Array, metric: str | None) -> Self:
        """The full correction is right for balanced accuracy in theory, so another must lead by
        more than the rare rows' noise."""
        if not self.shares:
            return self
        metric = next(m for m in (metric, self.ranks_by, "balanced_accuracy") if m in _CORRECTED)
        counts = self.counts(labels)
        noise = np.sqrt((0.25 / counts.clip(min=0.1)).sum()) / counts.size
        expected = 1.0 if metric == "balanced_accuracy" else 0.5

        def merit(option: Target) -> float:
            value = option.score(labels, predictions).get(metric) or 0.0
            return float(value - noise * abs(option.correction - expected) * 2)

        return max((self.deciding(c) for c in (0.0, 0.25, 0.5, 0.75, 1.0)), key=merit)
