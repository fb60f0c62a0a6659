"""Starting from a saved model, freezing parts of it, and scoring it on other labels."""

from pathlib import Path

import numpy as np
import pytest
import torch

import zoo
from helpers import arrays, read_csv, said, saved
from zoo import ZooError

STILL = {"train.lr": 1e-12, "train.weight_decay": 0}


def classes(seed, names=("down", "up"), **more):
    data = arrays(100, seed, **more)
    edges = np.quantile(data["label"], np.linspace(0, 1, len(names) + 1)[1:-1])
    return data | {"label": np.array(names)[np.digitize(data["label"], edges)]}


@pytest.fixture
def first():
    encoders = {"audio": {"name": "mlp", "batch_norm": True}}
    return zoo.train("hoidp", data=saved(classes(0)), encoders=encoders, epochs=6, output="first")


def same(before, after, part):
    old, new = (model.named_parts[part].state_dict() for model in (before, after))
    return all(torch.allclose(old[key].cpu(), new[key].cpu(), atol=1e-6) for key in old)


@pytest.mark.parametrize("how", ["loaded", "run", "init", "named", "changed"])
def test_training_goes_on_from_the_weights(first, how):
    start = first.model if how == "run" else zoo.load("first")
    if how == "changed":
        start.head.linear.bias.data += 3
    model, init = {"init": (None, "first"), "named": ("hoidp", "first")}.get(how, (start, None))
    run = zoo.train(model, init=init, epochs=1, overrides=STILL)
    assert all(same(start, run.model, part) for part in ("encoders.text", "head"))
    assert run.model.config.model == first.model.config.model
    assert zoo.train(run.folder / "config.yaml").metrics == run.metrics
    assert str(Path.cwd()).encode() not in (run.folder / "model.safetensors").read_bytes()


def test_a_composed_model_still_stands_for_its_config():
    composed = zoo.compose("lmf", data=arrays())
    assert (
        zoo.train(composed, data=arrays(), seed=3, epochs=1).metrics
        == zoo.train("lmf", data=arrays(), seed=3, epochs=1).metrics
    )


def test_other_classes_get_a_new_head_and_frozen_parts_stay_as_they_are(first, cli):
    other = classes(1, ("low", "middle", "high"))
    source = saved(other | {"audio": other["audio"] * 2}, "other.npz")
    done = cli(
        "train",
        "--init",
        "first",
        "--data",
        source,
        "--freeze",
        "audio",
        "--freeze",
        "fusion",
        "-o",
        "second",
    )
    tuned = zoo.load("second")
    assert "begin anew: head" in done.err
    assert tuned.target.classes == ("high", "low", "middle")
    assert [
        same(first.model, tuned, part) for part in ("encoders.audio", "fusion", "encoders.text")
    ] == [True, True, False]
    assert tuned.normaliser_of["audio"].scale.equal(first.model.normaliser_of["audio"].scale)


def test_another_task_fusion_or_set_of_modalities_takes_what_fits(first):
    run = zoo.train(
        "lmf",
        init="first",
        data=arrays(seed=2, widths={"text": 5, "audio": 9}),
        epochs=1,
        overrides=STILL,
    )
    assert (run.model.target.task, same(first.model, run.model, "encoders.text")) == (
        "regression",
        True,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": arrays(widths={"a": 2, "b": 2})}, "nothing to start from"),
        ({"freeze": "fuson"}, "Did you mean 'fusion'"),
        ({"freeze": ["encoders", "fusion", "head"]}, "nothing to train"),
        ({"data": arrays(seed=1), "freeze": "head"}, "frozen with new weights"),
        ({"output": "first", "force": True}, "never modified"),
    ],
)
def test_what_cannot_work_is_refused(first, arguments, message):
    with pytest.raises(ZooError, match=message):
        zoo.train(init="first", **arguments)


def test_a_fine_tuning_run_resumes_exactly_and_only_from_the_same_weights(first):
    def stop(trainer):
        raise KeyboardInterrupt

    whole = zoo.train(init="first", freeze="text", epochs=3)
    for folder in ("cut", "stale"):
        with pytest.raises(KeyboardInterrupt):
            zoo.train(init="first", freeze="text", epochs=3, output=folder, on_epoch=stop)
    assert zoo.train(output="cut", resume=True).metrics == whole.metrics
    zoo.train("first/config.yaml", seed=1, output="first", force=True)
    with pytest.raises(ZooError, match="changed"):
        zoo.train(output="stale", resume=True)


@pytest.mark.parametrize("given", [False, True])
def test_rows_that_the_starting_model_has_seen_are_never_test_rows(given):
    old, new = arrays(100, split=False), arrays(60, 1, split=False)
    trained = {
        row["id"]
        for row in read_csv(zoo.train("df", data=old, epochs=1, output="old").folder / "split.csv")
        if row["split"] != "test"
    }
    both = {key: np.concatenate([old[key], new[key]]) for key in old}
    both |= {"split": np.resize(["test", "train", "valid"], 160)} if given else {}
    run = zoo.train(init="old", data=both, epochs=1)
    tested = {row["id"] for row in read_csv(run.folder / "predictions.csv")}
    assert len(tested) > 20
    assert not tested & trained
    second = zoo.train(init="old", data=new, epochs=1)
    assert zoo.evaluate(second.folder, old)["samples"] == 20


def test_a_label_map_scores_a_model_on_another_sets_names():
    model = zoo.train("df", data=classes(0, ("sad", "calm", "glad")), epochs=8).model
    other = classes(1, ("neg", "neu", "pos")) | {"split": np.full(100, "test")}
    answers = model.predict(other)

    def scores(label_map):
        return zoo.evaluate(model, other, overrides={"data.label_map": label_map})

    names = {"neg": "sad", "neu": "calm", "pos": "glad"}
    assert scores({})["accuracy"] == 0
    assert (
        scores(names)["accuracy"]
        == np.mean([names[y] == p for y, p in zip(other["label"], answers.values, strict=True)])
        > 0.6
    )
    assert scores(names | {"neu": None})["samples"] == (other["label"] != "neu").sum()
    merged = scores({"neg": "sad", "neu": "glad", "pos": "glad", "calm": "glad"})
    assert merged["accuracy"] == np.mean((answers.scores[:, 2] > 0.5) == (other["label"] == "neg"))
    with pytest.raises(ZooError, match="Did you mean 'neg'"):
        scores({"ngg": "sad"})


def test_a_label_map_merges_and_drops_classes_in_training_and_in_studies():
    source = saved(classes(0, ("a", "b", "c", "d")))
    mapping = {"data.label_map": {"b": "a", "d": None}}
    run = zoo.train("df", data=source, epochs=1, overrides=mapping)
    assert run.model.target.classes == ("a", "c")
    assert zoo.evaluate(run.folder, source) == pytest.approx(run.metrics["test"])
    assert "25 row(s)" in said(zoo.compose, "df", data=source, overrides=mapping)
    study = zoo.compare(["df"], data=source, epochs=1, seeds=1, workers=1, overrides=mapping)
    assert study.results["rows"][0]["test"]["accuracy"]["mean"] == run.metrics["test"]["accuracy"]
