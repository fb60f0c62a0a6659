from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from zoo.data import Array
from zoo.interfaces import Problem, Target
from zoo_plugins.fusions.classical.base import Classical, Learner
from zoo_plugins.fusions.classical.features import Bag, Design, Features
from zoo_plugins.fusions.classical.selection import Settings, descend
from zoo_plugins.fusions.classical.stored import fitted
from zoo_plugins.fusions.classical.units import skewed

TOTAL_VARIANCE = 100.0
"""Of all the features together, so that one range of penalties suits any data."""

PENALTIES = [float(f"{first}e{power}") for power in range(-2, 7) for first in (1, 3)]
_NEVER = -20.0
"""The logit of what no training row has."""
_REWEIGHTINGS, _LEAST_ERROR, _ITERATIONS = 4, 0.1, 200


def column_scales(design: Design, balance: float) -> Array:
    """For the dense and then the sparse columns. A modality's share of the variance goes with its
    width to the power of 1 - `balance`. A text is as wide as its rows have n-grams."""
    dense, count = design.dense, len(design.dense)
    variances = np.einsum("ij,ij->j", dense, dense).astype(np.float64) / count
    *blocks, marks = design.blocks
    spreads = np.array([variances[own].sum() for own in blocks] + [1.0] * len(design.texts))
    widths = np.array([*spreads[: len(blocks)], *(text.nnz / count for text in design.texts)])
    shares = (widths > 0) * widths.clip(min=1) ** (1 - balance)
    shares = TOTAL_VARIANCE * shares / (shares.sum() or 1)
    scales = np.sqrt(shares / np.where(spreads > 0, spreads, 1))
    mark = np.sqrt((shares / widths.clip(min=1)).max()) or 1.0  # as the loudest column
    sizes = [*design.widths, len(marks), *(text.shape[1] for text in design.texts)]
    return np.insert(scales, len(blocks), mark).repeat(sizes).astype(np.float32)


def scaled(design: Design, scales: Array) -> Any:
    from scipy import sparse

    if not design.texts:
        return design.dense * scales
    matrix = sparse.hstack([sparse.csr_matrix(design.dense), *design.texts], "csr")
    matrix.data *= scales[matrix.indices]
    return matrix


def _ridge(matrix: Any, values: Array, penalty: float, loss: str) -> tuple[Array, Array]:
    """Weights [F, K] and biases [K]. The absolute error is minimised by reweighting the rows."""
    from sklearn.linear_model import Ridge

    ridge, found = Ridge(penalty, solver="lsqr", max_iter=_ITERATIONS), []
    for column in values.T:
        errors = column - ridge.fit(matrix, column).predict(matrix)
        for _ in range(_REWEIGHTINGS if loss == "absolute" else 0):
            sizes = np.abs(errors)
            weights = 1 / sizes.clip(min=_LEAST_ERROR * np.median(sizes) + 1e-6)
            errors = column - ridge.fit(matrix, column, weights / weights.mean()).predict(matrix)
        found.append([*ridge.coef_, ridge.intercept_])
    stacked = np.array(found, np.float32).T
    return stacked[:-1], stacked[-1]


class _Logistic:
    """For one choice among `classes`. Each fit starts from the one before."""

    def __init__(self, labels: Array, classes: int) -> None:
        from sklearn.linear_model import LogisticRegression

        self.labels, self.classes, self.seen = labels, classes, np.unique(labels)
        self.model = LogisticRegression(warm_start=True, max_iter=_ITERATIONS)

    def fit(self, matrix: Any, penalty: float) -> Array:
        """[F + 1, classes]: the weights, and then the biases."""
        found = np.zeros((matrix.shape[1] + 1, self.classes), np.float32)
        found[-1] = np.where(np.isin(np.arange(self.classes), self.seen), 0, _NEVER)
        if len(self.seen) > 1:
            model = self.model.set_params(C=1 / penalty).fit(matrix, self.labels)
            # Of two classes, scikit-learn gives only the second a logit.
            own = self.seen[-len(model.coef_) :]
            found[:, own] = np.vstack([model.coef_.T, model.intercept_])
        return found


class LinearLearner(Learner):
    def __init__(self, target: Target, width: int, words: int, fixed: Settings) -> None:
        super().__init__(target)
        self.fixed, outputs = fixed, target.outputs
        self.weights, self.word_weights = fitted(width, outputs), fitted(words, outputs)
        self.bias = fitted(outputs)

    def _choices(self, labels: Array) -> list[_Logistic]:
        if self.task == "classification":
            return [_Logistic(labels, self.outputs)]
        return [_Logistic(column.astype(int), 2) for column in labels.T]

    def fit(self, train: Design, valid: Design, problem: Problem, seed: int) -> Settings:
        labels, regression = problem.train.values, self.task == "regression"
        choices = [] if regression else self._choices(labels)
        held_out = scaled(valid, np.ones_like(column_scales(train, 0)))

        @lru_cache(1)
        def balanced(balance: float) -> tuple[Array, Any]:
            scales = column_scales(train, balance)
            return scales, scaled(train, scales)

        def attempt(
            penalty: float, balance: float, log: bool = False, loss: str = ""
        ) -> tuple[Any, tuple[Array, Array]]:
            scales, matrix = balanced(balance)
            if regression:
                weights, bias = _ridge(matrix, self.units.fit(labels, log), penalty, loss)
            else:
                each = [choice.fit(matrix, penalty) for choice in choices]
                odds = self.task == "multilabel"
                found = np.hstack([np.diff(own) if odds else own for own in each])
                weights, bias = found[:-1], found[-1]
            weights = weights * scales[:, None]
            return problem.error(self.units.restored(held_out @ weights + bias)), (weights, bias)

        several = len(train.widths) + len(train.texts) > 1
        axes: dict[str, list[Any]] = {"balance": [0.0, 1.0, 2.0] if several else [1.0]}
        if regression:
            axes["loss"] = ["squared", "absolute"]
            axes["log"] = [False, True] if skewed(labels).any() else [False]
        axes |= {"balance": [self.fixed["balance"]]} if "balance" in self.fixed else {}
        penalties = [self.fixed["penalty"]] if "penalty" in self.fixed else PENALTIES
        start = {"penalty": 100.0, "balance": 1.0, "loss": "squared", "log": True}

        def at_best_penalty(**others: Any) -> tuple[Any, tuple[Settings, tuple[Array, Array]]]:
            found = descend({"penalty": penalties}, start, partial(attempt, **others), patience=2)
            start.update(found.settings)
            return found.error, (found.settings, found.result)

        others, _, (penalty, (weights, bias)) = descend(axes, start, at_best_penalty)
        settings = penalty | others
        if regression:
            self.units.fit(labels, settings["log"])
        width = train.dense.shape[1]
        self.store(weights=weights[:width], word_weights=weights[width:], bias=bias)
        return settings

    def fits(self, features: Features) -> bool:
        return self.word_weights.shape == (features.sparse_width, self.outputs)

    def forward(self, dense: Tensor, words: Bag | None) -> Tensor:
        """[B, F], and B sparse rows → values or logits [B, outputs]"""
        sums = torch.addmm(self.bias, dense, self.weights)
        outputs: Tensor = self.units(sums + words.times(self.word_weights) if words else sums)
        return outputs


class Linear(Classical):
    """Ridge or logistic regression on pooled features and word n-grams, by scikit-learn.

    Settings that are left open are chosen on validation. So is whether numbers are fitted by their
    squared or their absolute error, and a skewed positive one as its logarithm.
    """

    deterministic = True

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        penalty: Annotated[
            Annotated[float, Field(gt=0)] | None, "L2 penalty, for a total variance of 100"
        ] = None,
        balance: Annotated[
            Annotated[float, Field(ge=0, le=4)] | None,
            "0 weighs all columns alike, 1 all modalities, and 2 favours the narrow ones",
        ] = None,
    ) -> None:
        super().__init__(widths)
        given = {"penalty": penalty, "balance": balance}
        self.fixed = {key: value for key, value in given.items() if value is not None}

    def learner(self, target: Target) -> Learner:
        return LinearLearner(target, self.features.width, self.features.sparse_width, self.fixed)
