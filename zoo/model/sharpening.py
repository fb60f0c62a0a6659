"""Making a member's probabilities bolder or more timid, so that members can be averaged."""

from dataclasses import dataclass

import numpy as np

from zoo.io.arrays import Array
from zoo.tasks import Joint, Target

MOST_POWER = 8
_FLOOR = 1e-9


@dataclass(frozen=True)
class Sharpening:
    """Raises the odds of each answer, relative to its usual share `centre` [K], to a `power`.
    A forest's probabilities, say, stay too close to those shares. Numbers are left alone."""

    power: float = 1.0
    centre: tuple[float, ...] = ()

    def suits(self, target: Target) -> bool:
        whole = len(self.centre) == target.outputs and np.isfinite(self.centre).all()
        return self.power == 1 or bool(whole and 0 < self.power <= MOST_POWER)

    def __call__(self, target: Target, predictions: Array) -> Array:
        """[N, K] → [N, K]"""
        if self.power == 1:
            return predictions
        return self._apply(target, predictions.astype(np.float64), np.array([self.centre]))

    def _apply(self, target: Target, chances: Array, centre: Array) -> Array:
        def weight(own: Array, usual: Array) -> Array:
            usual = usual.clip(_FLOOR, 1)
            return np.asarray(usual * (own.clip(_FLOOR, 1) / usual) ** self.power)

        if isinstance(target, Joint):
            parts = target.parts, target.own_scores(chances), target.own_scores(centre)
            return np.hstack(list(map(self._apply, *parts)))
        if target.task == "regression":
            return chances
        weights = weight(chances, centre)
        if target.task == "multilabel":
            return np.asarray(weights / (weights + weight(1 - chances, 1 - centre)))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))
