"""Scores over a whole split, with each benchmark's own conventions.

A score that is undefined, such as the correlation of a constant, is None.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from zoo.tasks.target import Array, Target, Task

Scores = dict[str, float | None]

_CORRECTED = ("balanced_accuracy", "f1", "f1_macro", "f1_micro")

DEFINITIONS = {
    "samples": "rows scored",
    "loss": "the head's loss",
    "mae": "mean absolute error",
    "rmse": "root mean squared error",
    "corr": "Pearson correlation",
    "acc2_has0": "y ≥ 0 against p ≥ 0, on all rows",
    "f1_has0": "F1 of the same, weighted by true support",
    "samples_non0": "rows whose label is not 0",
    "acc2_non0": "y > 0 against p > 0, without the rows labelled 0",
    "f1_non0": "F1 of the same, weighted by true support",
    "acc2": "y > 0 against p > 0, on all rows",
    "acc3": "three bins, cut at ±0.1",
    "acc5": "five bins",
    "acc7": "seven bins: clipped to ±3, rounded half to even",
    "accuracy": "share of right answers",
    "f1": "F1 of each class, weighted by true support",
    "f1_macro": "unweighted mean F1",
    "f1_micro": "F1 of the positive answers, pooled",
    "balanced_accuracy": "mean recall of the classes",
    "majority": "accuracy of always giving the commonest answer",
}


def _accuracy(truth: Array, guess: Array) -> float | None:
    return float(np.mean(truth == guess)) if len(truth) else None


def _by_class(truth: Array, guess: Array) -> Scores:
    """From counts, since this runs after every epoch and has to be quick."""
    size = int(max(truth.max(), guess.max())) + 1
    support, chosen, hits = (
        np.bincount(a, minlength=size) for a in (truth, guess, truth[truth == guess])
    )
    seen, true = support + chosen > 0, support > 0
    f1 = 2 * hits[seen] / (support + chosen)[seen]
    return {
        "accuracy": _accuracy(truth, guess),
        "f1": float(f1 @ support[seen] / len(truth)),
        "f1_macro": float(f1.mean()),
        "balanced_accuracy": float((hits[true] / support[true]).mean()),
        "majority": float(support.max() / len(truth)),
    }


def _f1(truth: Array, guess: Array) -> float | None:
    return _by_class(truth, guess)["f1"] if len(truth) else None


def _errors(y: Array, p: Array) -> Scores:
    y, p = y.astype(np.float64), p.astype(np.float64)
    varied = np.ptp(y) > 0 and np.ptp(p) > 0
    return {
        "mae": float(np.abs(y - p).mean()),
        "corr": float(np.corrcoef(y, p)[0, 1]) if varied else None,
    }


def regression(y: Array, p: Array) -> Scores:
    """Labels `y` [N] and predictions `p` [N], as in the functions below."""
    return _errors(y, p) | {"rmse": float(np.sqrt(np.mean((y.astype(np.float64) - p) ** 2)))}


def sentiment(y: Array, p: Array) -> Scores:
    """CMU-MOSI and CMU-MOSEI, on the scale -3 to 3."""
    polar = y != 0
    return _errors(y, p) | {
        "acc2_has0": _accuracy(y >= 0, p >= 0),
        "f1_has0": _f1(y >= 0, p >= 0),
        "acc2_non0": _accuracy(y[polar] > 0, p[polar] > 0),
        "f1_non0": _f1(y[polar] > 0, p[polar] > 0),
        "acc5": _accuracy(y.clip(-2, 2).round(), p.clip(-2, 2).round()),
        "acc7": _accuracy(y.clip(-3, 3).round(), p.clip(-3, 3).round()),
        "samples_non0": int(polar.sum()),
    }


def sims(y: Array, p: Array) -> Scores:
    """CH-SIMS, on the scale -1 to 1. A bin includes its right edge, so 0 is negative."""
    y, p = y.astype(np.float32).clip(-1, 1), p.astype(np.float32).clip(-1, 1)

    def binned(*edges: float) -> float | None:
        bins = np.array(edges, dtype=np.float32)
        return _accuracy(np.digitize(y, bins, right=True), np.digitize(p, bins, right=True))

    return _errors(y, p) | {
        "acc2": binned(0),
        "acc3": binned(-0.1, 0.1),
        "acc5": binned(-0.7, -0.1, 0.1, 0.7),
        "f1": _f1(y > 0, p > 0),
    }


def traits(y: Array, p: Array) -> Scores:
    """POM: accuracy compares the rounded values, unclipped."""
    return _errors(y, p) | {"accuracy": _accuracy(y.round(), p.round())}


def _presence(y: Array, answers: Array) -> Scores:
    scores = _by_class(y > 0.5, answers > 0.5)
    del scores["f1_macro"]
    return scores


# Each value of `data.metrics`, with the task that it applies to and the scores of one target.
CONVENTIONS: dict[str, tuple[Task, Callable[[Array, Array], Scores]]] = {
    "sentiment": ("regression", sentiment),
    "sims": ("regression", sims),
    "traits": ("regression", traits),
    "emotions": ("multilabel", _presence),
}


def per_target(
    scores_of: Callable[[Array, Array], Scores], names: Sequence[str], y: Array, p: Array
) -> Scores:
    """Score each column of [N, K] as `metric.name`, with their mean as `metric`."""
    columns = [scores_of(y[:, k], p[:, k]) for k in range(len(names))]
    if len(columns) == 1:
        return columns[0]
    scores: Scores = {}
    for metric in columns[0]:
        defined = [value for column in columns if (value := column[metric]) is not None]
        scores[metric] = float(np.mean(defined)) if defined else None
    for name, column in zip(names, columns, strict=True):
        scores |= {f"{metric}.{name}": value for metric, value in column.items()}
    return scores


def score(target: Target, labels: Array, predictions: Array) -> Scores:
    """The task's scores, from encoded labels and predicted values or probabilities [N, K]."""
    if target.task == "classification":
        return _by_class(labels, target.decide(predictions))
    if target.task == "regression":
        scores_of = CONVENTIONS[target.metrics][1] if target.metrics else regression
        return per_target(scores_of, target.names, labels, predictions)
    truth, guess = labels > 0.5, target.decide(predictions)
    doubled, claimed = 2 * (truth & guess).sum(axis=0), truth.sum(axis=0) + guess.sum(axis=0)
    pooled: Scores = {
        "f1_micro": float(doubled.sum() / max(1, claimed.sum())),
        "f1_macro": float((doubled / claimed.clip(min=1)).mean()),
    }
    return pooled | per_target(_presence, target.names, labels, guess)


def with_best_correction(
    target: Target, labels: Array, probabilities: Array, metric: str | None
) -> Target:
    """The target with the `correction` that suits validation labels. The full one is right for
    balanced accuracy in theory, so another must lead by more than the rare rows' noise."""
    metric = metric if metric in _CORRECTED else "balanced_accuracy"
    if target.task == "classification":
        counts = np.bincount(labels, minlength=target.outputs)[: target.outputs]
    else:
        counts = np.concatenate([labels.sum(axis=0), (1 - labels).sum(axis=0)])
    noise = np.sqrt((0.25 / counts.clip(min=0.1)).sum()) / len(counts)
    expected = 1.0 if metric == "balanced_accuracy" else 0.5

    def merit(option: Target) -> float:
        value = score(option, labels, probabilities).get(metric) or 0.0
        return float(value - noise * abs(option.correction - expected) * 2)

    return max((replace(target, correction=c) for c in (0.0, 0.25, 0.5, 0.75, 1.0)), key=merit)


def main_metric(target: Target) -> str:
    """The score that is a mean over samples, and so can be resampled and attributed."""
    if target.task == "regression":
        return "mae"
    plain = target.task == "classification" and not target.shares
    return "accuracy" if plain else "balanced_accuracy"


def by_sample(target: Target, labels: Array, predictions: Array, metric: str) -> Array:
    """[N], whose mean is `metric`: the `main_metric` of this target, or of one like it."""
    if target.task == "classification":
        counts = np.bincount(labels)
        weights = (
            len(labels) / np.count_nonzero(counts) / counts[labels] if metric != "accuracy" else 1.0
        )
        return np.asarray((target.decide(predictions) == labels) * weights)
    if target.task == "regression":
        bound = 1 if target.metrics == "sims" else np.inf
        y, p = (values.astype(np.float64).clip(-bound, bound) for values in (labels, predictions))
        return np.asarray(np.abs(y - p).mean(axis=1))
    truth, share = labels > 0.5, (labels > 0.5).mean(axis=0)
    weights = 1 / np.where(truth, share, 1 - share) / (1 + (share * (1 - share) > 0))
    return np.asarray(((target.decide(predictions) == truth) * weights).mean(axis=1))
