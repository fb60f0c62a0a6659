"""Several tasks at once, with missing labels masked."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import zoo
from helpers import numbered, read_csv, write_table
from zoo import ZooError
from zoo.data import Dataset, LabelSet, Modality

RNG = np.random.default_rng(0)
VALUES = RNG.normal(size=(400, 6))
EMOTION = np.array(["calm", "cross", "sad"], object)[VALUES[:, :3].argmax(axis=1)]
VALENCE = VALUES[:, 3] + VALUES[:, 4]
SPLIT = np.resize(["train", "train", "train", "valid", "test"], 400)


def table(emotion=EMOTION, valence=VALENCE, gaps=True):
    rows = np.arange(400)
    labels = {
        "label_emotion": np.where(gaps & (rows % 3 == 0), "", emotion.astype(str)),
        "label_valence": np.where(gaps & (rows % 4 == 0), "?", valence.astype(str)),
    }
    return write_table(
        "t.csv",
        labels | {"split": SPLIT} | numbered("a", VALUES[:, :3]) | numbered("b", VALUES[:, 3:]),
    )


def test_a_class_and_a_number_are_learned_together_and_scored_by_task(cli):
    run = zoo.train("df", data=table(), epochs=15, output="run")
    scores, rows = run.metrics["test"], read_csv("run/predictions.csv")
    assert (scores["accuracy.emotion"] > 0.8, scores["corr.valence"] > 0.95) == (True, True)
    assert (scores["samples"], scores["samples.emotion"], scores["samples.valence"]) == (73, 53, 60)
    assert list(rows[0])[:4] == [
        "id",
        "prediction_emotion",
        "prediction_valence",
        "probability_emotion_calm",
    ]
    errors = [
        abs(float(r["prediction_valence"]) - float(r["label_valence"]))
        for r in rows
        if r["label_valence"]
    ]
    assert np.mean(errors) == pytest.approx(scores["mae.valence"], abs=1e-6)
    assert sum(run.history[0]["losses"].values()) == pytest.approx(run.history[0]["train_loss"])
    assert run.history[0]["losses"].keys() == {"head.emotion", "head.valence"}
    assert zoo.evaluate("run", "t.csv") == pytest.approx(scores)
    assert zoo.train("run/config.yaml").metrics == run.metrics
    assert zoo.predict("run", "t.csv").values.shape == (400, 2)
    assert "valence" in cli("evaluate", "run", "--data", "t.csv").out
    assert zoo.explain("run", "t.csv").results["shapley"]["a"]["score"] > 0.3
    assert zoo.export("run", "model.onnx")["difference"] < 1e-4
    assert [t["task"] for t in zoo.data_info("t.csv")["tasks"]] == ["classification", "regression"]


@given(st.integers(0, 99), st.floats(0, 3))
def test_the_loss_is_the_weighted_sum_of_each_tasks_over_its_labelled_rows(seed, weight):
    head = zoo.compose(
        "df", data=table(), overrides={"train.task_weights.valence": weight}
    ).head.eval()
    torch.manual_seed(seed)
    outputs, labels = (
        torch.randn(9, 4),
        torch.stack([torch.randint(3, (9,)).float(), torch.randn(9)], dim=1),
    )
    labels[:2, 0], labels[1:5, 1] = torch.nan, torch.nan
    by_class = np.mean([-F.log_softmax(outputs[r, :3], 0)[int(labels[r, 0])] for r in range(2, 9)])
    by_value = (
        np.mean([abs(outputs[r, 3] - labels[r, 1]) for r in (0, 5, 6, 7, 8)])
        / head.each[1].scale.item()
    )
    assert head.loss(outputs, labels).item() == pytest.approx(
        by_class + weight * by_value, rel=1e-5
    )


def test_a_row_weighs_the_same_in_any_batch():
    def weights(**train):
        quiet = {"model": {"fusion": "concat", "default_encoders": {"vector": "identity"}}}
        settings = {"epochs": 2, "group_by_length": 1000, "optimizer": "sgd"} | train
        return zoo.train(quiet | {"train": settings}, data=table()).model.state_dict()

    torch.testing.assert_close(weights(batch_size=240), weights(batch_size=2, accumulate=120))


def four_scores(missing):
    columns = {name: VALENCE + 0.1 * k for k, name in enumerate(["all", "text", "audio", "vision"])}
    columns["audio"] = np.where(missing & (np.arange(400) % 2 == 0), np.nan, columns["audio"])
    modalities = {
        "a": Modality.from_vectors(VALUES[:, :3]),
        "b": Modality.from_vectors(VALUES[:, 3:]),
    }
    return Dataset(
        modalities, columns, [LabelSet(tuple(columns), "regression", "sims")], split=SPLIT
    )


@pytest.mark.parametrize(
    ("missing", "setting", "task", "rows"),
    [
        (False, "mask", "regression", 240),
        (True, "mask", "joint", 240),
        (True, "drop", "regression", 120),
    ],
)
def test_a_missing_label_costs_only_its_own_task(missing, setting, task, rows):
    run = zoo.train(
        "df", data=four_scores(missing), epochs=1, overrides={"data.missing_labels": setting}
    )
    assert (run.model.target.task, run.provenance["samples"]["train"]) == (task, rows)
    assert run.provenance["selection"]["metric"] == "mae"
    assert {"acc2", "mae.audio", "acc5.text"} <= run.metrics["test"].keys()
    assert list(run.model.predict(four_scores(missing)).columns())[1:3] == [
        "prediction_all",
        "prediction_text",
    ]


def test_codes_beside_scores_are_classes_and_each_head_may_be_chosen():
    source = table(VALUES[:, :3].argmax(axis=1), gaps=False)
    assert [part.task for part in zoo.compose("df", data=source).target.parts] == [
        "classification",
        "regression",
    ]
    assert zoo.compose("df", head="regression", data=source).target.task == "regression"
    heads = {"emotion": "regression", "valence": {"name": "regression", "loss": "mse"}}
    model = zoo.compose("df", data=source, overrides={"model.heads": heads})
    assert [head["loss"] for head in model.config.model.heads.values()] == ["l1", "mse"]
    for key in ("model.heads.emotoin", "train.task_weights.emotoin"):
        with pytest.raises(ZooError, match="Did you mean 'emotion'"):
            zoo.compose("df", data=source, overrides={key: "regression" if "heads" in key else 1})


def test_a_rare_class_of_one_task_gets_its_rule_and_a_study_ranks_by_the_first_task():
    source = table(np.where(VALUES[:, 0] > 1.3, "rare", "common"))
    results = zoo.compare(["df"], data=source, seeds=2, epochs=8, workers=1).results
    model, *_, constant = results["rows"]
    assert results["metric"] == "balanced_accuracy.emotion"
    assert model["test"][results["metric"]]["mean"] > 0.8
    assert constant["test"][results["metric"]]["mean"] == 0.5
    assert model["interval"][0] < model["test"][results["metric"]]["mean"] <= model["interval"][1]


def test_a_head_that_weighs_classes_is_not_corrected_twice():
    rare = np.where(VALUES[:, 0] > 1.2, "rare", "usual")
    for weights, corrected in ((None, True), ("balanced", False)):
        head = {"model.heads.emotion": {"name": "classification", "weights": weights}}
        head["model.heads.valence"] = "regression"
        zoo.train("df", data=table(rare), overrides=head, epochs=1, output=f"run-{weights}")
        assert bool(zoo.load(f"run-{weights}").target.parts[0].shares) == corrected
