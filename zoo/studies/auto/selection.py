"""Choosing the weights of an ensemble from held-out predictions.

A candidate may lack predictions for some rows, where time ran out before its last folds. Each row
is then predicted by the weighted mean of those that have it.
"""

import numpy as np

from zoo.io.arrays import Array
from zoo.model.sharpening import Sharpening
from zoo.studies.auto.losses import Loss
from zoo.tasks import Target

MOST_CANDIDATES = 8
_BAGS, _STEPS, _SHORTLIST, _LEAST_WEIGHT = 10, 12, 20, 0.05
_BAG_VALUES, _FEWEST_BAG_ROWS = 10_000, 100
_POWERS = (0.5, 0.7, 1.4, 2.0, 3.0, 4.0)
_TRACE = 1e-9
"""The weight of the constant, which so decides only the rows that no chosen candidate has."""


def blend(loss: Loss, predictions: Array, weights: Array) -> tuple[Array, Array]:
    """[C, N, K], NaN where unknown, and weights [C] → their mean [N, K], and where enough of the
    weight is known for that to stand for the ensemble [N]"""
    shares = weights[:, None] * ~np.isnan(predictions[:, :, 0])
    totals = np.einsum("cn,cnk->nk", shares, np.nan_to_num(predictions))
    counts = shares.sum(axis=0)[:, None]
    mean = np.where(counts > 0, totals / counts.clip(min=_TRACE), loss.constant)
    return mean, counts[:, 0] >= counts.max() / 2


def relative_loss(loss: Loss, predictions: Array) -> float:
    """Of [N, K] where it is known, as a share of the constant's loss there."""
    known = np.flatnonzero(~np.isnan(predictions[:, 0]))
    own = loss.take(known)
    return float(own.by_row(predictions[known]).mean() / (own.by_row(own.constant).mean() or 1))


def best_sharpening(loss: Loss, target: Target, predictions: Array) -> Sharpening:
    """For [N, K], where it is known. It is left as it is unless that clearly costs."""
    rows = np.flatnonzero(~np.isnan(predictions[:, 0]))
    rows = rows[:: max(1, len(rows) // max(_FEWEST_BAG_ROWS, _BAG_VALUES // target.outputs))]
    own, centre = loss.take(rows), tuple(loss.constant.tolist())
    plain = own.by_row(predictions[rows])

    def sure_gain(option: Sharpening) -> float:
        gains = plain - own.by_row(option(target, predictions[rows]))
        return float(gains.mean() - gains.std() / np.sqrt(len(rows)))

    return max([Sharpening(), *(Sharpening(power, centre) for power in _POWERS)], key=sure_gain)


def greedy(loss: Loss, predictions: Array, steps: int = _STEPS) -> Array:
    """Weights [C], from adding again and again whichever candidate helps most (Caruana, Niculescu-
    Mizil, Crew and Ksikes, 2004), up to the step with the lowest loss."""
    known, values = ~np.isnan(predictions[:, :, :1]), np.nan_to_num(predictions)
    totals, counts = _TRACE * loss.constant, np.full((known.shape[1], 1), _TRACE)
    picks, reached = [], []
    for _ in range(steps):
        losses = loss.by_row((totals + values) / (counts + known)).mean(axis=1)
        picks.append(pick := int(losses.argmin()))
        reached.append(losses[pick])
        totals, counts = totals + values[pick], counts + known[pick]
    kept = picks[: int(np.argmin(reached)) + 1]
    return np.bincount(kept, minlength=len(predictions)) / len(kept)


def choose_weights(loss: Loss, predictions: Array) -> Array:
    """[C, N, K] → weights [C]. They are averaged over resamples of the rows, so that a candidate
    that suits only a few rows by luck gets little, and small weights are dropped.

    Only the best candidate's rows count. On the others, a weak one would gain by standing in for
    it, which it never has to on new data.
    """
    count, _, outputs = predictions.shape
    ranks = np.argsort([relative_loss(loss, own) for own in predictions], kind="stable")
    listed, weights, rng = ranks[:_SHORTLIST], np.zeros(count), np.random.default_rng(0)
    rows = np.flatnonzero(~np.isnan(predictions[ranks[0], :, 0]))
    size = min(len(rows), max(_FEWEST_BAG_ROWS, _BAG_VALUES // outputs))
    for _ in range(_BAGS):
        bag = rng.choice(rows, size)
        weights[listed] += greedy(loss.take(bag), predictions[listed[:, None], bag]) / _BAGS
    weights[np.argsort(-weights, kind="stable")[MOST_CANDIDATES:]] = 0
    weights[weights < min(_LEAST_WEIGHT, weights.max())] = 0
    return np.asarray(weights / weights.sum())
