"""Scores over a whole split. An undefined one, such as a constant's correlation, is None."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from zoo.io.arrays import Array

Scores = dict[str, float | None]
Task = Literal["regression", "classification", "multilabel"]

DEFINITIONS = {
    "samples": "rows scored",
    "loss": "the head's loss",
    "mae": "mean absolute error",
    "rmse": "root mean squared error",
    "corr": "Pearson correlation",
    "r2": "share of the variance explained",
    "ccc": "concordance correlation",
    "auc": "area under the ROC curve; the mean over classes or labels",
    "accuracy": "share of right answers",
    "f1": "F1 of each class, weighted by true support",
    "f1_macro": "unweighted mean F1",
    "f1_micro": "F1 of the positive answers, pooled",
    "balanced_accuracy": "mean recall of the classes",
    "majority": "accuracy of always giving the commonest answer",
}

MINIMISED = ("loss", "mae", "rmse")
"""The scores for which lower is better."""


class Column(NamedTuple):
    """How a paper's table shows a score. A `share` lies from 0 to 1, and is shown in percent.
    Neighbours with one `heading` stand side by side beneath it, as its `variant`s."""

    heading: str
    share: bool = False
    variant: str = ""


COLUMNS = {
    "mae": Column("MAE"),
    "rmse": Column("RMSE"),
    "corr": Column("Corr"),
    "r2": Column("R²"),
    "ccc": Column("CCC"),
    "auc": Column("AUC", share=True),
    "accuracy": Column("Acc", share=True),
    "f1": Column("Weighted F1", share=True),
    "f1_macro": Column("Macro F1", share=True),
    "f1_micro": Column("Micro F1", share=True),
    "balanced_accuracy": Column("Balanced Acc", share=True),
    "majority": Column("Majority", share=True),
}


class Convention(ABC):
    """A benchmark's own way of scoring, chosen by a reader or by `data.metrics`."""

    plugin_kind: ClassVar[str] = "convention"

    task: ClassVar[Task] = "regression"

    definitions: ClassVar[Mapping[str, str]] = {}
    """Of the scores that it adds."""

    headline: ClassVar[tuple[str, ...]] = ()
    """The scores that a comparison shows beside the main one."""

    ranks_by: ClassVar[str | None] = None
    """The score that a comparison tests and ranks by, if that is not the task's main one."""

    table: ClassVar[tuple[str, ...]] = ()
    """The scores of the benchmark's usual table, in its order."""

    columns: ClassVar[Mapping[str, Column]] = {}
    """How its papers show the scores."""

    minimised: ClassVar[tuple[str, ...]] = ()
    """Those of its own scores for which lower is better."""

    bound: ClassVar[float] = np.inf
    """Labels and predictions are clipped to ± this before their error is taken."""

    def labels(self, values: Array) -> Array:
        """The labels [N, K] to learn, from the data's."""
        return values

    @abstractmethod
    def score(self, y: Array, p: Array) -> Scores:
        """One target's labels [N], and its predicted values, class numbers or 0/1 answers [N]."""


def accuracy(truth: Array, guess: Array) -> float | None:
    return float(np.mean(truth == guess)) if len(truth) else None


def by_class(truth: Array, guess: Array) -> Scores:
    """Of class numbers or booleans [N]. From counts, since this runs after every epoch."""
    size = int(max(truth.max(), guess.max())) + 1
    support, chosen, hits = (
        np.bincount(a, minlength=size) for a in (truth, guess, truth[truth == guess])
    )
    seen, true = support + chosen > 0, support > 0
    f1 = 2 * hits[seen] / (support + chosen)[seen]
    return {
        "accuracy": accuracy(truth, guess),
        "f1": float(f1 @ support[seen] / len(truth)),
        "f1_macro": float(f1.mean()),
        "balanced_accuracy": float((hits[true] / support[true]).mean()),
        "majority": float(support.max() / len(truth)),
    }


def weighted_f1(truth: Array, guess: Array) -> float | None:
    return by_class(truth, guess)["f1"] if len(truth) else None


def errors(y: Array, p: Array) -> Scores:
    """Of labels `y` [N] and predictions `p` [N], as in the functions below."""
    y, p = y.astype(np.float64), p.astype(np.float64)
    varied = np.ptp(y) > 0 and np.ptp(p) > 0
    return {
        "mae": float(np.abs(y - p).mean()),
        "corr": float(np.corrcoef(y, p)[0, 1]) if varied else None,
    }


def regression(y: Array, p: Array) -> Scores:
    return errors(y, p) | squared_errors(y, p)


def squared_errors(y: Array, p: Array) -> Scores:
    y, p = y.astype(np.float64), p.astype(np.float64)
    squared, spread = np.mean((y - p) ** 2), y.var() + p.var() + (y.mean() - p.mean()) ** 2
    return {
        "rmse": float(np.sqrt(squared)),
        "r2": float(1 - squared / y.var()) if np.ptp(y) else None,
        "ccc": float(1 - squared / spread) if np.ptp(y) else None,
    }


def auc(truth: Array, chances: Array) -> float | None:
    """Of booleans [N] and their probabilities [N]. A tie counts half."""
    positive, negative = chances[truth], np.sort(chances[~truth])
    if not (len(positive) and len(negative)):
        return None
    below = np.searchsorted(negative, positive, "left") + np.searchsorted(
        negative, positive, "right"
    )
    return float(below.mean() / 2 / len(negative))


def mean_of(values: Iterable[float | None]) -> float | None:
    """Of those that are defined."""
    defined = [value for value in values if value is not None]
    return float(np.mean(defined)) if defined else None


def presence(y: Array, p: Array) -> Scores:
    scores = by_class(y > 0.5, p > 0.5)
    del scores["f1_macro"]
    return scores


def averaged(by_name: Mapping[str, Scores]) -> Scores:
    """Each one's scores as `metric.name`, after their means as `metric`."""
    scores: Scores = {}
    for metric in dict.fromkeys(
        metric for own in by_name.values() for metric in own if "." not in metric
    ):
        scores[metric] = mean_of(own.get(metric) for own in by_name.values())
    for name, own in by_name.items():
        scores |= {f"{metric}.{name}": value for metric, value in own.items()}
    return scores


def per_target(
    scores_of: Callable[[Array, Array], Scores], names: Sequence[str], y: Array, p: Array
) -> Scores:
    """Score each column of [N, K]. Several are `averaged`."""
    by_name = {name: scores_of(y[:, k], p[:, k]) for k, name in enumerate(names)}
    return averaged(by_name) if len(names) > 1 else by_name[names[0]]
