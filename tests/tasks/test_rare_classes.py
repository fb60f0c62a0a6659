"""Defaults that survive a rare class, an unseen one, and labels that float32 would blur."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score

import zoo
from helpers import arrays, read_csv, said
from zoo.interfaces import Target


def rare(multilabel=False):
    rng = np.random.default_rng(0)
    positive, values = rng.random(3000) < 0.05, rng.normal(size=(3000, 8))
    values[:, [0, 4]] += 1.1 * positive[:, None]
    both = np.stack([positive, values[:, 1] > 0], axis=1)
    label = both if multilabel else np.where(positive, "rare", "common")
    split = np.repeat(["train", "valid", "test"], [1000, 300, 1700])
    return {"a": values[:, :4], "b": values[:, 4:], "label": label, "split": split}


def test_a_rare_class_is_predicted_and_its_probability_stays_honest():
    data = rare()
    run = zoo.train("df", data=data, epochs=8)
    found, truth = zoo.predict(run.folder, data, split="test"), data["label"][1300:]
    assert run.provenance["selection"]["metric"] == "loss"
    assert (
        run.metrics["test"]["balanced_accuracy"]
        == balanced_accuracy_score(truth, found.values)
        > 0.72
    )
    assert found.scores[:, 1].mean() == pytest.approx((truth == "rare").mean(), abs=0.02)
    assert [row["prediction"] for row in read_csv(run.folder / "predictions.csv")] == list(
        found.values
    )
    assert zoo.evaluate(run.folder, data) == pytest.approx(run.metrics["test"])
    assert zoo.train(run.folder / "config.yaml", data=data).metrics == run.metrics


@pytest.mark.parametrize("setting", [{"train.decision": "plain"}, {"train.monitor": "accuracy"}])
def test_the_likeliest_class_is_answered_on_request(setting):
    run = zoo.train("df", data=rare(), epochs=8, overrides=setting)
    found = run.model.predict(rare())
    assert ((found.values == "rare") == (found.scores[:, 1] > 0.5)).all()
    assert run.metrics["test"]["balanced_accuracy"] < 0.65


def test_a_rare_label_among_several_is_predicted():
    scores = zoo.train("df", data=rare(multilabel=True), epochs=8).metrics["test"]
    assert scores["balanced_accuracy.0"] > 0.72
    assert scores["accuracy.1"] > 0.9


def test_the_rule_follows_validation_where_that_is_clear():
    rng, target = (
        np.random.default_rng(0),
        Target("classification", ("y",), ("a", "b"), shares=(0.9, 0.1)),
    )
    labels = (rng.random(4000) < 0.1).astype(int)
    # These probabilities already allow for the imbalance.
    chance = 1 / (1 + np.exp(-(2 * rng.normal(size=4000) + 4 * labels - 2)))
    fitted = target.with_best_correction(labels, np.stack([1 - chance, chance], axis=1), "loss")
    assert fitted.correction <= 0.25
    only_common = target.with_best_correction(
        labels * 0, np.stack([1 - chance, chance], axis=1), "loss"
    )
    assert only_common.correction == 1


@given(st.floats(0, 1), st.integers(0, 99))
def test_scores_by_sample_add_up_to_the_balanced_accuracy(correction, seed):
    rng = np.random.default_rng(seed)
    target = Target("classification", ("y",), tuple("abc"), shares=(0.8, 0.15, 0.05))
    target, labels, chances = (
        replace(target, correction=correction),
        rng.integers(0, 3, 50),
        rng.dirichlet([1] * 3, 50),
    )
    answers = [
        max(range(3), key=lambda k: row[k] / target.shares[k] ** correction) for row in chances
    ]
    found = target.by_sample(labels, chances, "balanced_accuracy").mean()
    assert found == pytest.approx(balanced_accuracy_score(labels, answers))


def test_a_study_of_a_rare_class_ranks_by_balanced_accuracy():
    results = zoo.compare(["df"], data=rare(), seeds=2, epochs=3, workers=1).results
    model, *_, constant = results["rows"]
    assert (results["metric"], constant["test"]["balanced_accuracy"]["mean"]) == (
        "balanced_accuracy",
        0.5,
    )
    low, high = model["interval"]
    assert 0.5 < low < model["test"]["balanced_accuracy"]["mean"] < high


def test_a_class_that_training_lacks_is_reported():
    data = arrays() | {"label": np.resize(["a", "b", "a", "b", "z"], 60)}
    assert "12 test row(s) have a class that no training row has (z)" in said(
        zoo.compose, "df", data=data
    )


def test_labels_that_float32_cannot_tell_apart_are_learned_and_scored_in_float64():
    data = arrays(200)
    near = zoo.train("df", data=data, epochs=5).metrics["test"]["mae"]
    data["label"] = 1.7e9 + data["label"].astype(np.float64)
    run = zoo.train("df", data=data, epochs=5)
    rows = read_csv(run.folder / "predictions.csv")
    errors = zoo.predict(run.folder, data, split="test").values - data["label"][4::5]
    recorded = json.loads((run.folder / "metrics.json").read_text())["test"]["mae"]
    assert (
        recorded == pytest.approx(np.abs(errors).mean(), abs=1e-5) == pytest.approx(near, abs=0.02)
    )
    assert [float(row["label"]) for row in rows] == pytest.approx(data["label"][4::5], abs=1e-5)
    assert "float32" in said(zoo.compose, "df", data=data)
