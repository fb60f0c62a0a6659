import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from zoo.tasks import Target
from zoo.tasks.labels import infer_task
from zoo_plugins.conventions.sentiment import Sentiment
from zoo_plugins.conventions.sims import Sims
from zoo_plugins.conventions.traits import Traits


def test_the_sentiment_test_vector():
    y = np.array([-3, -2.5, -1.5, -0.5, 0, 0, 0, 0.5, 1.5, 2.5, 3, -0.2])
    p = np.array([-3.7, -2.2, -1.6, 0.3, 0.2, 0, -0.1, 0.4, 1.7, 2.4, 3.6, 0.6])
    expected = {"mae": 0.333333, "corr": 0.978278, "acc2_has0": 0.75, "f1_has0": 0.744444}
    expected |= {"acc2_non0": 0.777778, "f1_non0": 0.772222, "acc5": 0.916667, "acc7": 0.916667}
    assert Sentiment().score(y, p) == pytest.approx(expected | {"samples_non0": 9}, abs=1e-6)


def test_f1_is_weighted_by_true_support_and_a_constant_has_no_correlation():
    y = np.repeat([-1.0, 0.0, 1.0], [379, 30, 277])
    scores = Sentiment().score(y, np.full(686, -1.0))
    assert scores["f1_non0"] == pytest.approx(0.423121, abs=1e-6)
    assert scores["acc2_has0"] == pytest.approx(0.552478, abs=1e-6)
    assert scores["acc2_non0"] == pytest.approx(0.577744, abs=1e-6)
    assert (scores["samples_non0"], scores["corr"]) == (656, None)


def test_only_neutral_labels_leave_the_non0_scores_undefined():
    scores = Sentiment().score(np.zeros(3), np.arange(3.0))
    assert (scores["acc2_non0"], scores["f1_non0"]) == (None, None)


def test_zero_is_negative_in_sims_only():
    y, p = np.array([0.0]), np.array([0.05])
    assert (Sentiment().score(y, p)["acc2_has0"], Sims().score(y, p)["acc2"]) == (1, 0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sims_bins_include_their_right_edge(dtype):
    y = np.array([-1.3, -0.7, -0.1, 0, 0.1, 0.7, 0.71], dtype=dtype)
    centres = np.array([-0.9, -0.4, 0, 0.4, 0.9])[[0, 0, 1, 2, 2, 3, 4]]
    assert Sims().score(y, centres)["acc5"] == 1
    assert Sims().score(np.array([-1.3]), np.array([-5.0]))["mae"] == 0


def test_traits_are_scored_one_by_one_and_rounded_half_to_even():
    y, p = np.array([[2.5, 7], [3.5, 1]]), np.array([[2, 8], [4, 1.2]])
    scores = Target("regression", ("vivid", "calm"), convention=Traits()).score(y, p)
    assert (scores["accuracy.vivid"], scores["accuracy.calm"], scores["accuracy"]) == (1, 0.5, 0.75)
    assert scores["mae"] == pytest.approx(0.55)


def test_always_answering_absent_is_shown_up():
    y = (np.arange(100)[:, None] < [5, 50]).astype(np.float32)
    scores = Target("multilabel", ("fear", "happy")).score(y, np.zeros((100, 2)))
    assert scores["accuracy.fear"] == scores["majority.fear"] == 0.95
    assert (scores["balanced_accuracy.fear"], scores["f1_macro"]) == (0.5, 0)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=30))
def test_class_scores_match_scikit_learn(pairs):
    y, p = np.array(pairs).T
    scores = Target("classification", ("y",), tuple("abcd")).score(y, np.eye(4)[p])
    assert scores["accuracy"] == sk.accuracy_score(y, p)
    assert scores["f1"] == pytest.approx(sk.f1_score(y, p, average="weighted"))
    assert scores["f1_macro"] == pytest.approx(sk.f1_score(y, p, average="macro"))
    recall = sk.recall_score(y, p, labels=np.unique(y), average="macro")
    assert scores["balanced_accuracy"] == pytest.approx(recall)
    truth, guess = (np.stack([a % 2, a // 2], axis=1) for a in (y, p))
    scores = Target("multilabel", ("a", "b")).score(truth, guess)
    for average in ("micro", "macro"):
        expected = sk.f1_score(truth, guess, average=average, zero_division=0)
        assert scores[f"f1_{average}"] == pytest.approx(expected)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 4), st.integers(1, 4)), max_size=30))
def test_auc_and_each_classs_f1_match_scikit_learn(rows):
    labels, *weights = np.array([(0, 1, 1), (1, 2, 1), (2, 1, 3), *rows]).T
    scores = np.stack([*weights, np.full(len(labels), 2)], axis=1) / (sum(weights) + 2)[:, None]
    target = Target.of("classification", ("y",)).fitted({"y": np.array(list("abc"), object)})
    found = target.score(labels, scores)
    assert found["auc"] == pytest.approx(sk.roc_auc_score(labels, scores, multi_class="ovr"))
    each = sk.f1_score(labels, scores.argmax(axis=1), average=None)
    assert [found[f"f1.{name}"] for name in "abc"] == pytest.approx(each)


def test_r2_and_concordance():
    y, p = np.array([3, -0.5, 2, 7]), np.array([2.5, 0, 2, 8])
    found = Target.of("regression", ("y",)).fitted({"y": y}).score(y[:, None], p[:, None])
    assert found["r2"] == pytest.approx(sk.r2_score(y, p))
    assert found["ccc"] == pytest.approx(0.976789, abs=1e-6)


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (np.arange(300) * 1000 + 90_000, "regression"),
        (np.arange(1000) % 200 * 50, "regression"),
        (np.arange(1000) % 100, "classification"),
    ],
)
def test_prices_are_numbers_and_many_class_numbers_are_classes(labels, task):
    assert infer_task({"y": labels}) == task
