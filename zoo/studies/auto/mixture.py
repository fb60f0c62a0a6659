"""The trials that an ensemble is made of, and how they compare on validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo.io.arrays import Array
from zoo.model.sharpening import Sharpening
from zoo.studies.auto.losses import Loss
from zoo.studies.auto.problem import Problem
from zoo.studies.auto.selection import blend, choose_weights, relative_loss
from zoo.studies.auto.trials import Trial

_ENOUGH_ROWS, _RESAMPLES, _MOST_RESAMPLED_VALUES = 100, 40, 20_000


@dataclass(frozen=True, eq=False)
class Mixture:
    """`runs` holds each member's folder, weight and sharpening. `predictions` [P, K] are
    held-out ones, which stand for the whole mixture where `known` [P]."""

    weights: dict[Trial, float]
    runs: dict[Path, tuple[float, Sharpening]]
    predictions: Array
    known: Array
    loss: float

    @classmethod
    def of(cls, loss: Loss, weights: dict[Trial, float]) -> "Mixture":
        runs = {
            trial.tasks[fold].folder: (weight / len(trial.done), trial.sharpening)
            for trial, weight in weights.items()
            for fold in sorted(trial.done)
        }
        # One run alone stays a plain model, which can be exported.
        stacked = np.stack([t.predictions if len(runs) > 1 else t.plain for t in weights])
        predictions, known = blend(loss, stacked, np.array(list(weights.values())))
        relative = relative_loss(loss, np.where(known[:, None], predictions, np.nan))
        return cls(weights, runs, predictions, known, relative)


def lead(problem: Problem, ahead: Mixture, behind: Mixture) -> float:
    """In the metric, on the rows that both have, in standard errors over resampled groups."""
    both = ahead.known & behind.known
    if not both.any():
        return 0.0
    rules = [(problem.deciding(own.predictions, both), own.predictions) for own in (ahead, behind)]

    def gap(rows: Array) -> float:
        first, second = (
            t.score(problem.labels[rows], p[rows]).get(problem.metric) for t, p in rules
        )
        return 0.0 if first is None or second is None else problem.sign * (first - second)

    rows, rng = np.flatnonzero(both), np.random.default_rng(0)
    if (found := gap(rows)) <= 0:
        return 0.0
    _, groups = np.unique(problem.groups[rows], return_inverse=True)
    count = int(groups.max()) + 1
    # Many rows are resampled in part, and the spread is scaled back.
    drawn = min(count, max(50, count * _MOST_RESAMPLED_VALUES // ahead.predictions[rows].size))
    draws = (
        np.bincount(rng.integers(count, size=drawn), minlength=count) for _ in range(_RESAMPLES)
    )
    spread = (
        np.std([gap(np.repeat(rows, times[groups])) for times in draws]) * (drawn / count) ** 0.5
    )
    return float(found / spread) if spread else np.inf


def judged(trials: Sequence[Trial]) -> list[Trial]:
    """Those with enough held-out rows to go by, if any, in an order that a resume repeats."""
    some = sorted((trial for trial in trials if trial.done), key=lambda trial: trial.recipe.key)
    return [t for t in some if t.known.sum() >= min(_ENOUGH_ROWS, len(t.known) / 3)] or some


def best_of(loss: Loss, trials: Sequence[Trial]) -> Trial | None:
    return min(judged(trials), key=lambda t: relative_loss(loss, t.predictions), default=None)


def choose(problem: Problem, trials: Sequence[Trial]) -> Mixture | None:
    """The best mixture by the smooth loss, unless one trial alone clearly has a better metric."""
    if not (trials := judged(trials)):
        return None
    loss = problem.loss
    weights = choose_weights(loss, np.stack([trial.predictions for trial in trials]))
    mixture = Mixture.of(loss, {t: float(w) for t, w in zip(trials, weights, strict=True) if w})
    if whole := [trial for trial in trials if trial.known.all()]:
        best = max(whole, key=lambda trial: problem.merit(trial.predictions, trial.known))
        single = Mixture.of(loss, {best: 1.0})
        return single if lead(problem, single, mixture) > 2 else mixture
    return mixture
