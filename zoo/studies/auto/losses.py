"""A smooth loss for any task. With few rows, it ranks models more steadily than a metric does."""

from dataclasses import dataclass, replace

import numpy as np

from zoo.io.arrays import Array
from zoo.tasks import Joint, Target

_SQUARED_METRICS = ("rmse", "r2", "corr", "ccc")


@dataclass(frozen=True, eq=False)
class Loss:
    """The distance of predictions from `truth` [N, K], times `weights` [N, K]: `squared` [K] for
    probabilities (Brier's score), and for numbers as the metric has it. Always predicting
    `constant` [K] has a mean loss of 1."""

    truth: Array
    weights: Array
    squared: Array
    constant: Array

    @classmethod
    def of(cls, target: Target, labels: Array, metric: str) -> "Loss":
        if isinstance(target, Joint):
            return cls._of_tasks(target, labels, metric)
        truth = labels[:, None] == np.arange(target.outputs) if target.classes else labels
        squared = target.task != "regression" or metric.partition(".")[0] in _SQUARED_METRICS
        truth = truth.astype(np.float64)
        constant = truth.mean(axis=0) if squared else np.median(truth, axis=0)
        only = [metric.partition(".")[2] == name for name in target.names]
        weights = np.ones_like(truth) * (only if any(only) and not target.classes else 1)
        plain = cls(truth, weights, np.full(target.outputs, squared), constant)
        return replace(plain, weights=weights / (plain.by_row(constant).mean() or 1))

    @classmethod
    def _of_tasks(cls, target: Joint, labels: Array, metric: str) -> "Loss":
        """Each task counts alike, unless the metric names one. A missing label counts nothing."""
        truths, weights, parts = [], [], []
        named = [name for name in target.names if metric.endswith(f".{name}")] or target.names
        for part, known, own in target.own_labels(labels):
            empty = np.zeros((len(labels), part.outputs))
            truths.append(empty.copy())
            weights.append(empty.copy())
            parts.append(
                cls.of(
                    part, own if len(own) else np.zeros_like(own, shape=(1, *own.shape[1:])), metric
                )
            )
            if len(own) and part.names[0] in named:
                truths[-1][known] = parts[-1].truth
                weights[-1][known] = parts[-1].weights / known.mean() / len(named)
        squared, constant = (
            np.hstack([getattr(p, n) for p in parts]) for n in ("squared", "constant")
        )
        return cls(np.hstack(truths), np.hstack(weights), squared, constant)

    def take(self, rows: Array) -> "Loss":
        return replace(self, truth=self.truth[rows], weights=self.weights[rows])

    def by_row(self, predictions: Array) -> Array:
        """[..., N, K] → [..., N]"""
        errors = np.abs(predictions - self.truth)
        np.multiply(errors, errors, out=errors, where=self.squared)
        return np.asarray(np.einsum("...nk,nk->...n", errors, self.weights))
