"""The paired test, against a jackknife written as loops and on simulated studies."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from significance import SCENARIOS, rejection_rate
from zoo import metrics
from zoo.studies.statistics import by_group, estimate, holm
from zoo.target import Target


@given(st.integers(2, 5), st.lists(st.integers(1, 6), min_size=2, max_size=8), st.integers(0, 99))
def test_the_error_is_that_of_leaving_out_each_seed_and_each_group(seeds, sizes, seed):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    scores = np.random.default_rng(seed).normal(size=(seeds, len(groups)))

    def jackknife(values):
        return (len(values) - 1) * np.var(values)

    without = np.array([[row[groups != g].mean() for g in range(len(sizes))] for row in scores])
    by_seed = jackknife([np.delete(scores, s, axis=0).mean() for s in range(seeds)])
    both = sum(jackknife(row - without.mean(axis=0)) for row in without) / (seeds * (seeds - 1))
    sums, counts = by_group(scores, groups)
    found = estimate(counts, sums)
    assert found.value == pytest.approx(scores.mean())
    assert found.error**2 == pytest.approx(by_seed + max(0, jackknife(without.mean(axis=0)) - both))
    assert estimate(counts, sums, sums).p == 1


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_few_false_differences_in_1000_simulated_studies(scenario):
    assert rejection_rate(scenario, 0, 1000) <= 0.065


def test_power_at_three_standard_errors():
    assert rejection_rate("seeds and groups alike", 3, 1000) >= 0.8


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])
    assert holm([]) == []


@pytest.mark.parametrize("task", list(metrics.MAIN))
def test_scores_by_sample_average_to_the_main_metric(task):
    rng, target = np.random.default_rng(0), Target(task, tuple("abc"), tuple("xyz"))
    labels = (
        rng.integers(0, 3, 40)
        if task == "classification"
        else (rng.random((40, 3)) < [0, 0.2, 0.6]) * 1.0
    )
    predictions = rng.random((40, 3))
    expected = metrics.score(target, labels, predictions)[metrics.MAIN[task]]
    assert metrics.by_sample(target, labels, predictions).mean() == pytest.approx(expected)
