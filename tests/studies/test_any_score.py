"""The mathematics behind any score's test, mean ranks, calibration and ROC curves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

from zoo.metrics import weighted_f1
from zoo.reports.tables import Table
from zoo.studies import statistics
from zoo.studies.answers import Answers
from zoo.studies.paper import classes
from zoo.tasks import Target
from zoo.tasks.curves import Reliability, roc
from zoo_plugins.conventions.sentiment import Sentiment
from zoo_plugins.conventions.weighted_f1 import WeightedF1

SEEDS = st.integers(0, 10**6)


@given(SEEDS)
def test_sums_stand_in_for_f1_as_in_a_plain_jackknife(seed):
    rng = np.random.default_rng(seed)
    groups, truth = np.repeat(np.arange(20), rng.integers(5, 15, 20)), rng.integers(0, 3, 300)
    truth = truth[: len(groups)]
    guess = np.where(rng.random(len(truth)) < 0.6, truth, 0)
    sums = statistics.as_sums(lambda kept: weighted_f1(truth[kept], guess[kept]), groups)
    found = statistics.estimate(np.bincount(groups), sums[None])
    without = [weighted_f1(truth[groups != g], guess[groups != g]) for g in range(20)]
    assert found.value == pytest.approx(weighted_f1(truth, guess))
    assert found.error == pytest.approx((19 * np.var(without)) ** 0.5, rel=0.01)
    exact = statistics.as_sums(lambda kept: truth[kept].mean(), groups)
    assert exact == pytest.approx(np.bincount(groups, truth), abs=1e-9)


def test_blocks_are_few_and_hold_whole_groups():
    groups = np.arange(3000) % 700
    blocks = statistics.in_blocks(groups)
    assert (len(set(blocks)), len(set(zip(groups, blocks, strict=True)))) == (50, 700)


@given(st.lists(st.sampled_from([0.1, 0.2, 0.3, np.nan]), min_size=1, max_size=6))
def test_ties_share_a_rank_and_a_row_without_a_score_is_last(merits):
    expected = stats.rankdata(-np.nan_to_num(merits))
    assert statistics.ranks(np.array(merits)).tolist() == expected.tolist()


def test_the_critical_difference_of_two_models_is_the_sign_tests():
    assert statistics.critical_difference(2, 9) == pytest.approx(1.96 / 3, abs=1e-3)


@given(SEEDS)
def test_calibration_and_roc_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    chances = rng.integers(0, 20, 40) / 20 + 0.01
    truth = np.append([True, False], rng.random(38) < chances[2:])
    bins, (held, claimed) = (
        Reliability.of(truth, chances),
        calibration_curve(truth, chances, n_bins=10),
    )
    assert (bins.held, bins.claimed) == (pytest.approx(held), pytest.approx(claimed))
    assert bins.error == pytest.approx(np.abs(held - claimed) @ bins.counts / 40)
    area = roc(truth, chances, np.linspace(0, 1, 5001)).mean()
    assert area == pytest.approx(sk.roc_auc_score(truth, chances), abs=1e-3)


@given(SEEDS)
def test_a_scorer_gives_each_score_of_any_part(seed):
    rng = np.random.default_rng(seed)
    target = Target.of("classification", ("y",), classes=("a", "b.c", "d"))
    labels, chances, kept = rng.integers(0, 4, 30), rng.random((30, 3)), np.arange(30) % 3 > 0
    for metric, value in target.score(labels[kept], chances[kept]).items():
        assert target.scorer(labels, chances, metric)(kept) == value


def test_a_benchmarks_regression_also_has_concordance():
    y, p = np.random.default_rng(0).normal(size=(2, 20, 1))
    plain, own = (Target.of("regression", ("y",), convention=c) for c in (None, Sentiment()))
    assert plain.score(y, p).items() <= own.score(y, p).items()


def test_a_benchmarks_own_score_ranks_and_sets_the_decision_rule():
    rng = np.random.default_rng(0)
    rare = rng.beta(1, 12, 4000)
    labels, chances = (rng.random(4000) < rare).astype(int), np.stack([1 - rare, rare], axis=1)
    plain, own = (
        Target.of("classification", ("y",), classes=("a", "b"), convention=convention)
        .with_shares(labels)
        .with_best_correction(labels, chances, "loss")
        for convention in (None, WeightedF1())
    )
    assert (plain.ranks_by, own.ranks_by) == ("balanced_accuracy", "f1")
    assert own.score(labels, chances)["f1"] > plain.score(labels, chances)["f1"] + 0.05


def test_many_classes_are_abridged_on_the_page_and_whole_in_the_file():
    rng, names = np.random.default_rng(0), tuple(map(str, range(300)))
    truth, scores = np.arange(900) % 300, rng.random((1, 900, 300), dtype=np.float32)
    guesses = np.where(truth == 7, 8, np.where(np.arange(900) < 100, 0, truth))[None]
    target = Target.of("classification", ("y",), classes=names)
    answers = Answers(target, names, None, np.arange(900), truth, scores, guesses)
    (f1, _), (pairs,) = classes.each_class({"m": answers}), classes.confusion("m", answers)
    assert (len(f1.content.rows), len(f1.whole.rows), f1.content.rows[0][0]) == (20, 300, "7")
    assert isinstance(pairs.content, Table)
    assert (pairs.content.rows[0], len(pairs.whole.rows)) == (["7", "8", 3, "100%"], 99)
