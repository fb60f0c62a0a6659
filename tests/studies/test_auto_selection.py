"""The loss that `zoo auto` goes by, and the weights that it chooses."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zoo.model.sharpening import Sharpening
from zoo.studies.auto.losses import Loss
from zoo.studies.auto.selection import (
    MOST_CANDIDATES,
    best_sharpening,
    blend,
    choose_weights,
    greedy,
)
from zoo.tasks import Target

NUMBER = Target.of("regression", ("y",))


def noisy(seed, spreads, rows=300):
    rng = np.random.default_rng(seed)
    labels = rng.normal(size=(rows, 1))
    noise = rng.normal(size=(len(spreads), rows, 1)) * np.array(spreads)[:, None, None]
    return Loss.of(NUMBER, labels, "mae"), labels + noise


@given(st.integers(0, 1000))
def test_greedy_selection_matches_a_plain_loop(seed):
    loss, predictions = noisy(seed, [0.3, 0.4, 0.5, 2], rows=12)
    predictions[0, :5] = np.nan

    def error(picks):
        rows = [[predictions[k, n, 0] for k in picks if k or n >= 5] for n in range(12)]
        means = [np.mean(row) if row else np.median(loss.truth) for row in rows]
        return np.abs(np.array(means) - loss.truth[:, 0]).mean()

    paths = [[]]
    for _ in range(4):
        paths.append(min(([*paths[-1], k] for k in range(4)), key=error))
    found = loss.by_row(blend(loss, predictions, greedy(loss, predictions, 4))[0]).mean()
    assert found == pytest.approx(min(map(error, paths[1:])) * loss.weights[0, 0])


def test_independent_errors_share_the_weight_and_noise_gets_none():
    loss, predictions = noisy(0, [0.5, 0.5, 0.5, *[6] * 30])
    weights = choose_weights(loss, predictions)
    assert weights[:3] == pytest.approx(1 / 3, abs=0.12)
    assert not weights[3:].any()
    assert np.count_nonzero(choose_weights(*noisy(0, [1] * 30))) <= MOST_CANDIDATES


def test_a_weak_candidate_gains_nothing_from_the_folds_that_a_good_one_lacks():
    loss, predictions = noisy(0, [0.1, 1])
    predictions[0, 100:] = np.nan
    weights = choose_weights(loss, predictions)
    assert weights.tolist() == [1, 0]
    assert blend(loss, predictions, weights)[1].tolist() == [True] * 100 + [False] * 200


@pytest.mark.parametrize("task", ["regression", "classification", "multilabel", "joint"])
def test_the_loss_is_one_for_a_constant_and_zero_for_the_truth(task):
    columns = Target.by_task[task].example(40, np.random.default_rng(0))
    parts = Target.of("classification", ("emotion",)), Target.of("regression", ("valence",))
    more = {"parts": parts} if task == "joint" else {}
    target = Target.of(task, tuple(columns), **more).fitted(columns)
    labels = target.encode(columns)
    loss = Loss.of(target, labels, target.main_metric.partition(".")[0])
    assert loss.by_row(target.constant(labels)).mean() == pytest.approx(1, abs=1e-5)
    assert not loss.by_row(loss.truth).any()
    scores = target.score(labels, loss.truth)
    assert (scores.get("mae", 0), scores.get("accuracy", 1)) == (0, 1)


@pytest.mark.parametrize("task", ["classification", "multilabel"])
def test_timid_probabilities_are_sharpened_and_honest_ones_are_not(task):
    rng = np.random.default_rng(0)
    honest = rng.dirichlet([0.2, 0.4, 0.9], 3000)
    if task == "classification":
        target = Target.of(task, ("y",), classes=tuple("abc"))
        labels = (rng.random((3000, 1)) > honest.cumsum(axis=1)).sum(axis=1)
    else:
        target, labels = Target.of(task, tuple("abc")), 1.0 * (rng.random((3000, 3)) < honest)
    loss = Loss.of(target, labels, "accuracy")
    timid = Sharpening(1 / 3, tuple(loss.constant))(target, honest)
    assert best_sharpening(loss, target, honest).power == 1
    found = best_sharpening(loss, target, timid)
    np.testing.assert_allclose(found(target, timid), honest, atol=1e-6)
