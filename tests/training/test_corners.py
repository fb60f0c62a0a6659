"""Corners of training: stopping and going on, the folder's rules, and what methods are given."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import zoo
from helpers import arrays, catalog_with
from zoo.config import Config
from zoo.errors import ZooError, ZooWarning
from zoo.interfaces import Method
from zoo.model.experiment import prepare
from zoo.plugins.catalog import default_catalog
from zoo.training.folder import RunFolder, safe_name
from zoo.training.graphs import Graphs
from zoo.training.run import make_trainer
from zoo.training.state import read_state, write_state
from zoo.training.stepper import GraphedStepper
from zoo.training.turns import RunScope, interleave
from zoo_plugins.heads.regression import Regression


def trainer_for(catalog=None, **settings):
    return make_trainer(prepare("lmf", arrays(), {"train": settings}, catalog or default_catalog()))


def train(model="lmf", **options):
    return zoo.train(model, **{"data": arrays(), "epochs": 1, "output": "run"} | options)


def interrupt(trainer):
    raise KeyboardInterrupt


def test_a_loss_of_zero_wins_a_tie():
    rank = trainer_for().rank
    assert rank({"mae": 1.0, "loss": 0.0}) < rank({"mae": 1.0, "loss": 0.1})


def test_a_state_keeps_the_best_weights_of_an_earlier_epoch():
    trainer, resumed = trainer_for(average=0), trainer_for(average=0)
    trainer.run_epoch()
    trainer.history[0]["valid"]["mae"] = 0.0
    assert trainer.run_epoch()["stale"]
    write_state(Path("state"), trainer)
    read_state(Path("state")).restore(resumed)
    assert_close(resumed.best_weights, trainer.best_weights, rtol=0, atol=0, check_device=False)


def test_resuming_a_finished_run_gives_its_weights_and_clears_what_a_kill_has_left():
    first = train()
    (litter := Path("run", f".{'0' * 32}.partial")).mkdir()
    assert_close(train(resume=True).model.state_dict(), first.model.state_dict(), rtol=0, atol=0)
    assert not litter.exists()


def test_a_run_inherits_nothing_from_the_one_that_it_replaces():
    train(seed=5)
    assert train(None, fusion="lmf", force=True).model.config.train.seed == 0


def test_a_taken_folder_suggests_resuming_only_an_unfinished_run():
    with pytest.raises(KeyboardInterrupt):
        train(on_epoch=interrupt)
    with pytest.raises(ZooError, match="--resume"):
        train()
    train(resume=True)
    with pytest.raises(ZooError, match="with -o, or replace"):
        train()


def test_a_run_is_compared_with_a_config_whose_reader_is_not_installed():
    config = train().model.config.model_dump()
    config["data"]["reader"] = "gone"
    assert "data.reader was npz, now gone" in RunFolder(Path("run")).differences(Config(**config))


def test_a_long_name_is_cut_to_fit_a_folder():
    assert safe_name("a/" * 200) == "a_" * 50


@pytest.mark.parametrize(("refusal", "count"), [(None, 2), ("it moved", "it moved")])
def test_a_run_reports_its_graphs_or_why_it_has_none(refusal, count):
    stepper = SimpleNamespace(graphs=SimpleNamespace(refusal=refusal, captured={"a", "b"}))
    assert GraphedStepper.graph_count.fget(stepper) == count


class LossBySample(Method):
    def __init__(self, setup):
        super().__init__(setup)
        self.head = setup.new_head(3)

    def losses(self, step):
        return {"each": step.fused.sum(dim=1)}


@pytest.fixture
def with_method():
    return lambda: trainer_for(catalog_with(("method", "own", LossBySample)), methods=["own"])


def test_a_loss_of_many_values_is_refused_by_name(with_method):
    with pytest.raises(ZooError, match="'each' of own must be a tensor with one value"):
        with_method().run_epoch()


def test_a_methods_new_head_is_prepared_on_the_training_labels(with_method, monkeypatch):
    prepared = {}
    monkeypatch.setattr(Regression, "prepare", lambda head, y: prepared.update({head: y}))
    objective = with_method().objective
    assert torch.equal(prepared[objective.each_method[0].head], objective.labels.cpu())


@pytest.mark.parametrize("accumulate", [1, 2])
def test_an_epoch_takes_each_training_row_once(accumulate):
    trainer, taken = trainer_for(batch_size=8, accumulate=accumulate), []
    trainer.objective.register_forward_pre_hook(lambda _, given: taken.extend(given[1].tolist()))
    trainer.run_epoch()
    assert sorted(taken) == trainer.rows.tolist()


def test_the_stepper_is_closed_when_training_is_cut_short(monkeypatch):
    trainer, closed = trainer_for(), []
    monkeypatch.setattr(trainer.stepper, "close", lambda: closed.append(True))
    next(job := trainer.run())
    job.close()
    assert closed


def test_only_a_task_with_a_decision_rule_records_one():
    assert "decision" not in train().history[0]
    classes = arrays() | {"label": np.resize(["a"] * 6 + ["b"], 60)}
    run = train(data=classes, force=True)
    assert run.history[0]["decision"] == run.provenance["selection"]["decision"]
    assert not Path("run/.successor").exists()


def test_a_run_without_test_rows_says_so():
    with pytest.warns(ZooWarning, match="no test score"):
        train(data=arrays() | {"split": np.resize(["train", "valid"], 60)})


def test_jobs_take_their_steps_in_turn():
    steps = []

    def job(name):
        for _ in range(2):
            yield steps.append(name)
        return name

    assert list(interleave(map(job, "abc"), 2)) == list("abc")
    assert "".join(steps) == "ababcc"


def test_a_captured_step_is_replayed_and_only_now_and_then_checked(monkeypatch):
    graphs = Graphs(RunScope(torch.device("cpu")), list)
    monkeypatch.setattr(graphs, "_verify", lambda key, *_: graphs.captured.add(key) or "checked")
    monkeypatch.setattr(graphs, "_replay", lambda *_: "replayed")
    taken = [graphs(("key",), lambda _: "eager", torch.zeros(1)) for _ in range(9)]
    assert taken == ["eager", "checked", *["replayed"] * 5, "checked", "replayed"]
