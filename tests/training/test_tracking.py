"""What a run tells its loggers, and what they cannot do to it."""

import pickle
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch

import zoo
from helpers import arrays, catalog_with
from zoo.errors import ZooError, ZooWarning
from zoo.interfaces import Logger
from zoo.studies import cluster, receipt, study
from zoo.training.loop import Trainer

CALLS = []


class Listener(Logger):
    def __init__(self, *, fails: str = "") -> None:
        self.fails = fails

    def hear(self, call, value):
        CALLS.append((call, value))
        if call == self.fails:
            raise OSError("no room")

    def start(self, run):
        self.hear("start", run)

    def epoch(self, record):
        self.hear("epoch", record)

    def end(self, metrics):
        self.hear("end", metrics)


class Meddler(Listener):
    def hear(self, call, value):
        print(random.random(), np.random.rand(), torch.rand(1))
        if call == "epoch":
            value["valid"].clear()


@pytest.fixture
def catalog():
    CALLS.clear()
    loggers = {"listener": Listener, "meddler": Meddler}
    return catalog_with(*(("logger", name, logger) for name, logger in loggers.items()))


def train(catalog, *log, **options):
    return zoo.train("lmf", data=arrays(), epochs=2, log=log, catalog=catalog, **options)


def test_a_logger_changes_no_result_no_random_state_and_no_output(catalog, capsys):
    def outcome(*log):
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
        run = train(catalog, *log)
        scores = [record["valid"] for record in run.history]
        return run.metrics, scores, random.random(), np.random.rand(), torch.rand(1).item()

    assert outcome("meddler") == outcome()
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("fails", "heard"),
    [("start", "start"), ("epoch", "start epoch end"), ("end", "start epoch epoch end")],
)
def test_a_logger_that_fails_is_dropped_and_the_run_finishes(fails, heard, catalog):
    with pytest.warns(ZooWarning, match="listener failed.*no room"):
        assert train(catalog, {"name": "listener", "fails": fails}).metrics["test"]
    assert [call for call, _ in CALLS] == heard.split()


def test_a_finished_run_is_not_told_again(catalog):
    run = train(catalog, "listener", output="run")
    train(catalog, "listener", output="run", resume=True)
    assert CALLS[1:] == [*(("epoch", record) for record in run.history), ("end", run.metrics)]


class Returning:
    """Ray's part, in this process."""

    def __init__(self, catalog):
        pass

    def run(self, tasks, datasets):
        for task in tasks:
            heard = len(CALLS)
            returned = pickle.loads(pickle.dumps(cluster._remote_run(task, datasets[task.data])))
            assert len(CALLS) == heard
            cluster._receive(task, returned)
            yield task, returned.error

    def close(self):
        pass


@pytest.mark.parametrize("fails", [False, True])
def test_a_run_on_a_cluster_is_told_from_the_machine_of_the_study(fails, catalog, monkeypatch):
    monkeypatch.setattr(study, "InProcess", Returning)
    monkeypatch.setattr(cluster, "default_catalog", lambda: catalog)
    options = {"seeds": 1, "epochs": 2, "baselines": False, "output": "s", "catalog": catalog}
    options |= {"data": arrays(), "device": "cpu", "overrides": {"train.log": ["listener"]}}
    if fails:  # its epochs are then told from its saved state
        monkeypatch.setattr("zoo.training.saving.SECONDS_AT_RISK", 0)
        monkeypatch.setattr(Trainer, "load_best", lambda _: 1 / 0)
    with suppress(ZooError):
        zoo.compare(["lmf"], **options)
    (folder,) = Path("s/runs").absolute().iterdir()
    assert [call for call, _ in CALLS] == ["start", "epoch", "epoch", "end"]
    assert (CALLS[0][1].folder, CALLS[0][1].study) == (folder, Path("s").absolute())
    assert (CALLS[-1][1] is None) == (receipt.verified(folder) is None) == fails
