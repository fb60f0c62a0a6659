"""One or several numbers."""

from dataclasses import replace
from typing import Self

import numpy as np

from zoo import metrics
from zoo.errors import ZooError
from zoo.io.arrays import Array
from zoo.tasks.labels import Columns, numbers
from zoo.tasks.target import Target

_WILD = 100


class Regression(Target, task="regression"):
    usual_table = ("mae", "rmse", "corr", "ccc", "r2")

    def fitted(self, columns: Columns) -> Self:
        """With the medians as `offsets`, if float32 would blur the labels' differences."""
        values = numbers(columns, self.task)
        centres = np.median(values, axis=0)
        spreads = np.abs(values - centres).mean(axis=0)
        if ((spreads > 0) & (spreads < 1e-30)).any():
            raise ZooError(
                f"The labels differ by only {spreads.min():.1g}. Give them in smaller units."
            )
        blurred = (spreads > 0) & (np.abs(centres) * np.finfo(np.float32).eps > 1e-4 * spreads)
        return (
            replace(self, offsets=tuple(centres.tolist()))
            if blurred.any() and not self.metrics
            else self
        )

    def warnings(self, split: str, columns: Columns, trained: Array) -> list[str]:
        shift = "The labels differ too little for float32, so they are learned less their median."
        found = [shift] if self.offsets and split == "train" else []
        low, middle, high = np.quantile(self.decode(trained), [0.05, 0.5, 0.95], axis=0)
        values = numbers(columns, self.task)
        if (wild := (high > low) & (np.abs(values - middle) > _WILD * (high - low))).any():
            found.append(
                f"{wild.sum():,} {split} label(s) are outliers, such as {values[wild][0]:g}. "
                "If that marks a missing label, leave it empty."
            )
        return found

    def encode(self, columns: Columns) -> Array:
        values = numbers(columns, self.task)
        values = self.convention.labels(values) if self.convention else values
        return (values - self.offsets if self.offsets else values).astype(np.float32)

    def decode(self, predictions: Array) -> Array:
        return predictions + np.array(self.offsets) if self.offsets else predictions

    def answers(self, scores: Array) -> Array:
        return scores if self.names[1:] else scores[:, 0]

    def columns(self, scores: Array) -> dict[str, Array]:
        return self.named("prediction", scores)

    def read_columns(self, columns: Columns) -> Array:
        values = np.stack([columns[name] for name in self.column_names("prediction")], axis=1)
        return (values.astype(np.float64) - (self.offsets or 0)).astype(np.float32)

    def label_columns(self, columns: Columns) -> dict[str, Array]:
        return self.named("label", self.decode(self.encode(columns)))

    def score(self, labels: Array, predictions: Array) -> metrics.Scores:
        return metrics.per_target(self._score_one, self.names, labels, predictions)

    def _score_one(self, y: Array, p: Array) -> metrics.Scores:
        if not self.convention:
            return metrics.regression(y, p)
        own, more = self.convention.score(y, p), metrics.squared_errors(*self._bounded(y, p))
        return own | {key: value for key, value in more.items() if key not in own}

    def _bounded(self, *arrays: Array) -> list[Array]:
        bound = self.convention.bound if self.convention else np.inf
        return [values.astype(np.float64).clip(-bound, bound) for values in arrays]

    @property
    def main_metric(self) -> str:
        return "mae"

    def by_sample(self, labels: Array, predictions: Array, metric: str) -> Array:
        y, p = self._bounded(labels, predictions)
        return np.asarray(np.abs(y - p).mean(axis=1))

    def constant(self, labels: Array) -> Array:
        return np.asarray(np.median(labels, axis=0))

    @classmethod
    def example(cls, count: int, rng: np.random.Generator) -> dict[str, Array]:
        return {"label": rng.random(count)}
