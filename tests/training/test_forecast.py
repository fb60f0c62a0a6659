"""A long run says early how long it will take. The clock here counts the rows that were run."""

import logging
from contextlib import nullcontext

import numpy as np
import pytest
import torch

from helpers import arrays, saved
from zoo.errors import ZooError
from zoo.model.batching import Batcher
from zoo.model.experiment import prepare
from zoo.model.forecast import duration
from zoo.plugins.catalog import default_catalog
from zoo.studies import deadline
from zoo.training.pace import with_forecast
from zoo.training.run import make_trainer
from zoo.training.turns import finish


@pytest.fixture
def clock(monkeypatch, caplog):
    """A row takes `pace` seconds in training, and a third of that otherwise."""
    time, gather = {"now": 0.0, "pace": 1.0}, Batcher.gather

    def timed(batcher, rows, shape):
        time["now"] += len(rows) * time["pace"] / (1 if torch.is_grad_enabled() else 3)
        return gather(batcher, rows, shape)

    monkeypatch.setattr(Batcher, "gather", timed)
    monkeypatch.setattr("zoo.model.forecast.perf_counter", lambda: time["now"])
    caplog.set_level(logging.INFO, "zoo")
    return time


def trainer_for(data, **settings):
    overrides = {"train.epochs": 10, "train.patience": 0, "train.device": "cpu"} | settings
    return make_trainer(prepare("concat", data, overrides, default_catalog()))


@pytest.mark.parametrize(("batch_size", "epochs_before"), [(4, 0), (36, 0), (4, 5)])
def test_it_is_said_once_after_a_few_updates_and_is_right(clock, caplog, batch_size, epochs_before):
    trainer = trainer_for(arrays(), **{"train.batch_size": batch_size})
    for _ in range(epochs_before):
        trainer.run_epoch()
    times = [clock["now"] for _ in with_forecast(trainer.run(), trainer) if caplog.messages]
    assert len(times) == (10 - epochs_before) * trainer.steps_per_epoch - 4
    assert caplog.messages == [
        f"Training will take about {duration(clock['now'] - times[0])} more."
    ]


def test_it_is_right_when_a_turn_holds_many_updates(clock, caplog):
    trainer = trainer_for(arrays(), **{"train.batch_size": 4})
    trainer.stepper.turn = 3
    times = [clock["now"] for _ in with_forecast(trainer.run(), trainer) if caplog.messages]
    assert caplog.messages == [
        f"Training will take about {duration(clock['now'] - times[0])} more."
    ]


@pytest.mark.parametrize("turn", [1, 6])
@pytest.mark.parametrize(("seconds", "fits"), [(70, True), (45, False)])
def test_a_deadline_judges_the_pace_by_updates(clock, monkeypatch, turn, seconds, fits):
    trainer = trainer_for(arrays(), **{"train.batch_size": 1, "train.epochs": 1})
    trainer.stepper.turn, clock["now"] = turn, 0.0
    monkeypatch.setattr(deadline, "now", lambda: clock["now"])
    with nullcontext() if fits else pytest.raises(ZooError, match="would take about 43 s"):
        assert not finish(deadline.Deadline(seconds).watch(trainer.run(), trainer))


def test_the_command_prints_it(clock, cli):
    printed = cli("train", "concat", "--data", saved(arrays()), "--epochs", 20, "--device", "cpu")
    assert printed.err.index("more, or less if it stops early") < printed.err.index("epoch 4/")


def test_a_short_run_says_nothing(clock, caplog):
    clock["pace"], trainer = 0.07, trainer_for(arrays())
    list(with_forecast(trainer.run(), trainer))
    assert clock["now"] > 25
    assert not caplog.messages


def test_frozen_features_have_a_forecast_too(clock, caplog, tiny_bert):
    data = arrays(32 * 14, widths={}) | {"text": np.full(32 * 14, "a fine film")}
    text = {"model": tiny_bert, "frozen": True}
    trainer_for(data, **{"model.encoders.text": text, "data.duplicates": "keep"})
    assert caplog.messages == ["Encoding text will take about 100 seconds more."]


def test_durations_are_round():
    found = [duration(seconds) for seconds in (43, 1234, 9000)]
    assert found == ["40 seconds", "21 minutes", "2.5 hours"]
