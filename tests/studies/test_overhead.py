"""What a study spares itself beside the training."""

import sys
from types import SimpleNamespace

import pytest

import zoo
from helpers import arrays
from zoo.studies import processes
from zoo.training import saving
from zoo.training.folder import RunFolder


@pytest.mark.parametrize(
    ("asked", "early"),
    [
        ((None, None, None), 3),
        ((2, "cpu", None), 2),
        ((1, None, None), 0),
        ((2, "cuda", None), 0),
        ((2, None, "local"), 0),
    ],
)
def test_workers_that_start_early_are_used_first_and_none_is_left(asked, early, monkeypatch):
    launched, stopped = [], []
    monkeypatch.setattr(processes, "sys", SimpleNamespace(modules=sys.modules.keys() - {"torch"}))
    monkeypatch.setattr(processes, "usable_cores", lambda: 3)
    monkeypatch.setattr(processes, "_launch", lambda gpu: launched.append(gpu) or len(launched))
    monkeypatch.setattr(processes, "stop", stopped.append)
    with processes.starting_early(*asked):
        assert launched == [None] * early
        assert processes.start("0") == early + 1
        assert processes.start(None) == (early or 2)
    assert sorted(stopped) == list(range(1, early))


def test_a_short_run_of_a_study_writes_its_state_once(monkeypatch):
    written = []
    monkeypatch.setattr(saving, "SECONDS_AT_RISK", 1000)
    monkeypatch.setattr(RunFolder, "save_state", lambda _, own: written.append(len(own.history)))
    zoo.compare(["concat"], data=arrays(), seeds=1, epochs=3, workers=1, baselines=False)
    assert written == [1]
