"""The paired test, against a jackknife written as loops and on simulated studies."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from significance import SCENARIOS, rejection_rate
from zoo.studies.statistics import by_group, contrasts, estimate, holm
from zoo.tasks import Target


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


@pytest.mark.parametrize(
    ("scenario", "sizes"),
    [("mostly seeds", {}), ("mostly seeds", {"seeds": 2}), ("mostly groups", {"count": 3})],
)
def test_choosing_the_luckiest_of_ten_equal_rows_makes_few_false_differences(scenario, sizes):
    assert rejection_rate(scenario, 0, 400, models=10, **sizes) <= 0.065


@given(
    st.integers(1, 4), st.integers(2, 12), st.sampled_from([0, 0.03, 0.5, 1]), st.integers(0, 99)
)
def test_an_interval_holds_its_score_within_the_range_and_is_never_a_point(
    seeds, groups, chance, seed
):
    scores = 1.0 * (np.random.default_rng(seed).random((seeds, 24)) < chance)
    sums, sizes = by_group(scores, np.arange(24) % groups)
    found = estimate(sizes, sums)
    low, high = found.share_interval
    assert 0 <= low <= found.value <= high <= 1
    assert high - low > 0.1
    if found.error_interval:
        assert 0 <= found.error_interval[0] < found.value < found.error_interval[1]


def test_independent_rows_get_wilsons_interval():
    sums, sizes = by_group(1.0 * (np.arange(2000) < 60)[None], np.arange(2000))
    expected = binomtest(60, 2000).proportion_ci(method="wilson")
    assert estimate(sizes, sums).share_interval == pytest.approx(tuple(expected), abs=1e-4)


def test_a_wide_gap_on_too_little_evidence_is_not_called_noise():
    def contrast(best, other, groups):
        sums = (np.outer(scores, np.ones(groups)) for scores in (best, other))
        return contrasts(np.ones(groups), next(sums), [next(sums)], rivals=0)[0]

    assert contrast([0.5, 0.78], [0.04, 0.04], 30).too_few
    assert contrast([1] * 5, [0] * 5, 2).too_few
    assert contrast([1] * 5, [0] * 5, 30).significant
    alike = contrast([0.5, 0.6, 0.7], [0.5, 0.6, 0.65], 30)
    assert not alike.too_few
    assert not alike.significant


def test_power_at_three_standard_errors():
    assert rejection_rate("seeds and groups alike", 3, 1000) >= 0.8


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])
    assert holm([]) == []


@pytest.mark.parametrize("task", ["regression", "classification", "multilabel"])
def test_scores_by_sample_average_to_the_main_metric(task):
    rng, target = np.random.default_rng(0), Target(task, tuple("abc"), tuple("xyz"))
    labels = (
        rng.integers(0, 3, 40)
        if task == "classification"
        else (rng.random((40, 3)) < [0, 0.2, 0.6]) * 1.0
    )
    predictions = rng.random((40, 3))
    metric = target.main_metric
    expected = target.score(labels, predictions)[metric]
    assert target.by_sample(labels, predictions, metric).mean() == pytest.approx(expected)
