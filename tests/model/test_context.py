"""`model.context`, on synthetic conversations."""

from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import zoo
from helpers import said, saved
from zoo.errors import ZooError, ZooWarning
from zoo.model.checkpoint import weights_digest
from zoo.model.ensemble import Ensemble
from zoo.model.experiment import prepare
from zoo.plugins.catalog import default_catalog
from zoo.tasks.predictions import read_scores
from zoo.training.run import make_trainer

GRU = {"model.context": {"name": "gru", "hidden": 16}}


def talks(count=6, turns=7, seed=0):
    """The label is the mood of the latest turn by somebody else. No speaker is in two talks."""
    rng, size = np.random.default_rng(seed), count * turns
    talk, order = np.divmod(np.arange(size), turns)
    changes = (rng.random(size) < 0.5) | (order == 1)
    speaker, mood = talk * 2 + changes.cumsum() % 2, rng.integers(2, size=size)
    replies_to = np.maximum.accumulate(np.where(changes, np.arange(size) - 1, 0))
    return {
        "voice": (2 * mood - 1)[:, None] + 0.2 * rng.normal(size=(size, 3)),
        "face": rng.normal(size=(size, 2)),
        "label": np.where(order > 0, np.array(["calm", "upset"])[mood[replies_to]], ""),
        "conversation": talk,
        "order": order,
        "speaker": speaker,
        "split": np.resize(["train"] * 4 + ["valid", "test"], count)[talk],
    }


def rows_of(data, rows):
    return {key: values[rows] for key, values in data.items()}


def with_voice(data, rows):
    voice = data["voice"].copy()
    voice[rows] *= -1
    return data | {"voice": voice}


def scores(model, data, **options):
    return model.predict(data, **options).scores


@cache
def untrained(context, **turns):
    overrides = {"model.context": context, "model.turns": turns}
    return zoo.compose("concat", data=talks(), overrides=overrides)


def test_context_finds_the_previous_speakers_turn_and_nothing_else_can():
    def accuracy(overrides):
        overrides = overrides | {"train.lr": 0.02}
        return zoo.train(data=talks(180), epochs=6, overrides=overrides).metrics["test"]["accuracy"]

    assert accuracy({"model.context": "gru"}) > 0.95
    assert accuracy({}) < 0.6


@pytest.mark.parametrize("context", ["gru", "cnn", "transformer", "dialogue-rnn"])
@settings(max_examples=4)
@given(random=st.randoms(use_true_random=True), size=st.integers(1, 30))
def test_a_prediction_depends_only_on_its_conversation_so_far(context, random, size):
    model, data = untrained(context), talks()
    before, talk, turn = scores(model, data), random.randrange(6), random.randrange(1, 7)
    so_far = np.flatnonzero((data["conversation"] == talk) & (data["order"] <= turn))
    kept = [*so_far, *random.sample(sorted(set(range(42)) - set(so_far)), 20)]
    changed = with_voice(data, kept[len(so_far) :])
    changed |= {"label": data["label"][::-1], "speaker": 99 - data["speaker"]}
    random.shuffle(kept)
    after = scores(model, rows_of(changed, kept), batch_size=size)
    np.testing.assert_allclose(after[list(map(kept.index, so_far))], before[so_far], atol=1e-5)
    assert not np.allclose(
        scores(model, with_voice(data, so_far[-2]))[so_far[-1]], before[so_far[-1]]
    )


def test_it_sees_as_many_turns_as_are_asked_for():
    model, data = untrained("transformer", earlier=2, later=1), talks()
    moved = np.abs(scores(model, with_voice(data, 10)) - scores(model, data)).max(axis=1) > 1e-6
    assert np.flatnonzero(moved).tolist() == [9, 10, 11, 12]


def test_a_long_conversation_costs_a_bounded_amount_for_each_row():
    data = talks(6, 500)
    trainer = make_trainer(prepare("concat", data, GRU, default_catalog()))
    batches = trainer.batcher.shuffled(trainer.rows, 32, 1, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(trainer.rows)
    around = [trainer.batcher.take(rows).streams.neighbours for rows in batches]
    assert max(own.windows.steps.shape[1] for own in around) == 33
    assert sum(len(rows) for own in around for rows in own.passes) < 1.1 * len(trainer.rows)


def test_no_held_out_row_takes_part_in_training_where_a_split_cuts_conversations():
    data = talks() | {"split": np.resize(["train", "test", "train", "valid", "train"], 42)}
    overrides = GRU | {"model.turns.later": 3}
    first, second, third = (
        zoo.train("concat", data=with_voice(data, rows), epochs=1, overrides=overrides)
        for rows in ([], data["split"] == "test", data["split"] == "valid")
    )
    assert first.metrics["valid"] == second.metrics["valid"]
    for other in (second, third):
        assert weights_digest(other.model) == weights_digest(first.model)


@pytest.mark.parametrize(
    ("fusion", "more"),
    [
        ("misa", {"train.methods": "unimodal,supcon", "train.drop_modalities": 0.3}),
        ("df-decision", {}),
        ("blend", {"model.turns.residual": False}),
    ],
)
def test_the_losses_of_fusions_and_methods_see_only_the_batchs_own_rows(fusion, more):
    run = zoo.train(fusion, data=talks(), epochs=1, overrides=GRU | more | {"train.batch_size": 5})
    assert len(run.history[0]["losses"]) > 1


def test_every_command_gives_a_row_its_whole_conversation(cli, monkeypatch):
    path = saved(talks() | {"split": np.resize(["train"] * 3 + ["valid"] + ["test"] * 3, 42)})
    run = zoo.train("concat", data=path, epochs=2, overrides=GRU, output="run")
    test, model = np.load(path)["split"] == "test", zoo.load("run")
    expected = scores(model, path)[test]
    written = read_scores(run.folder / "predictions.csv", model.target)
    np.testing.assert_allclose(written, expected, atol=1e-5)
    for predictor in (model, Ensemble([model, model], [1, 2], model.target)):
        embedded = zoo.embed(predictor, path, split="test").predictions.scores
        for found in (embedded, scores(predictor, path, split="test")):
            np.testing.assert_allclose(found, expected, atol=1e-5)
    assert zoo.evaluate("run", path) == pytest.approx(run.metrics["test"])
    monkeypatch.setattr("zoo.analysis.explanation.page_of", lambda *facts: "")  # slow to draw
    explained = zoo.explain("run", path).results
    assert explained["subsets"][0]["score"] == pytest.approx(run.metrics["test"]["accuracy"])
    assert "Context: gru" in (run.folder / "MODEL_CARD.md").read_text()
    assert "whole conversations" in cli("export", "run", "-o", "m.onnx", fails=True).err
    assert "32 earlier" in cli("compose", "dialogue-rnn", "--data", path).out


def test_it_resumes_exactly_and_notices_other_context():
    def stop(trainer):
        raise KeyboardInterrupt

    options = {"data": talks(), "epochs": 2, "overrides": GRU | {"train.batch_size": 8}}
    with pytest.raises(KeyboardInterrupt):
        zoo.train("concat", output="run", on_epoch=stop, **options)
    unlabelled = options | {"data": with_voice(talks(), 0)}
    with pytest.raises(ZooError, match="the data has changed"):
        zoo.train("concat", output="run", resume=True, **unlabelled)
    resumed = zoo.train("concat", output="run", resume=True, **options)
    assert resumed.metrics == zoo.train("concat", **options).metrics
    again = zoo.compose(data=talks(), overrides={"train.init": "run"})
    torch.testing.assert_close(again.context.state_dict(), resumed.model.context.state_dict())


def test_a_drawn_split_that_may_cut_conversations_hides_its_test_rows_too():
    data = {key: values for key, values in talks().items() if key != "split"}
    overrides = GRU | {"data.whole_conversations": False}
    experiment = prepare("concat", data, overrides, default_catalog())
    seen = make_trainer(experiment).batcher.turns.earlier(6, experiment.rows["train"])
    assert set(experiment.split[seen[seen >= 0]]) == {"train"}


def test_a_comparisons_single_modalities_keep_the_context():
    overrides = {"train.epochs": 1}
    study = zoo.compare(["bc-lstm"], data=saved(talks()), seeds=1, workers=1, overrides=overrides)
    models = list(map(zoo.load, (study.folder / "runs").iterdir()))
    assert sorted(len(own.inputs) for own in models if own.context) == [1, 1, 2]


def test_what_cannot_work_is_refused_or_said():
    data = talks()
    for name in ("tcn", "coarse", "embedding"):
        with pytest.raises(ZooError, match="keeps every step"):
            zoo.compose("concat", data=data, overrides={"model.context": name})
    with pytest.warns(ZooWarning, match="without model.context"):
        assert not zoo.compose("linear", data=data, overrides=GRU).context
    assert not zoo.compose("bc-lstm", data=data, overrides={"model.context": None}).context
    assert "label, and is only context" in said(zoo.compose, "concat", data=data, overrides=GRU)
    for key, note in {"speaker": "has no `speaker`", "conversation": "no conversations"}.items():
        lacking = {name: values for name, values in data.items() if name != key}
        assert note in said(untrained("gru").predict, lacking)
