"""Every check of a logger or a convention catches a broken one."""

import os
from pathlib import Path
from typing import ClassVar

import pytest

from zoo.interfaces import Logger
from zoo.metrics import Convention, errors
from zoo.testing import ConformanceError, conventions, loggers


class SoundLogger(Logger):
    def start(self, run):
        self.run = run

    def epoch(self, record):
        self.last = record
        (self.run.folder / "log.txt").write_text(str(record))

    def end(self, metrics):
        pass


class WritesWhenBuilt(SoundLogger):
    def __init__(self):
        Path("logs").mkdir()


class TakesTheMetricsFile(SoundLogger):
    def end(self, metrics):
        (self.run.folder / "metrics.json").write_text(str(metrics))


class NeedsEveryScore(SoundLogger):
    def epoch(self, record):
        self.last = [float(score) for score in record["valid"].values()]


class NeedsAnEpoch(SoundLogger):
    def end(self, metrics):
        self.epoch(self.last)


class OneAtATime(SoundLogger):
    shared: ClassVar = {}

    def start(self, run):
        self.shared["run"] = run

    def epoch(self, record):
        self.run = self.shared["run"]

    def end(self, metrics):
        self.shared.clear()


class SoundConvention(Convention):
    task = "regression"
    headline = ("corr",)

    def score(self, y, p):
        return errors(y, p)


class NotANumberForOneRow(SoundConvention):
    def score(self, y, p):
        return errors(y, p) | {"corr": 0.5 if len(y) > 1 else float("nan")}


class Unexplained(SoundConvention):
    def score(self, y, p):
        return errors(y, p) | {"flair": 1.0}


class EmptyHeadline(SoundConvention):
    headline = ("accuracy",)


class AnotherMae(SoundConvention):
    def score(self, y, p):
        return errors(y, p.round())


BROKEN = [
    (WritesWhenBuilt, loggers.built_quietly, ConformanceError),
    (TakesTheMetricsFile, loggers.whole_run, ConformanceError),
    (NeedsEveryScore, loggers.whole_run, TypeError),
    (NeedsAnEpoch, loggers.resumed_run, AttributeError),
    (OneAtATime, loggers.runs_in_turns, KeyError),
    (NotANumberForOneRow, conventions.plain_scores, ValueError),
    (Unexplained, conventions.defined_scores, ConformanceError),
    (EmptyHeadline, conventions.defined_scores, ConformanceError),
    (AnotherMae, conventions.main_score, ConformanceError),
]


@pytest.mark.parametrize(("broken", "check", "error"), BROKEN)
def test_a_check_passes_a_sound_component_and_catches_a_broken_one(broken, check, error):
    check(SoundLogger if issubclass(broken, Logger) else SoundConvention)
    with pytest.raises(error):
        check(broken)


def test_every_check_has_a_broken_component():
    assert {check for _, check, _ in BROKEN} == {*loggers.CHECKS, *conventions.CHECKS}


@pytest.mark.parametrize("check", loggers.CHECKS)
def test_a_logger_under_check_finds_no_account_and_leaves_no_file(check, monkeypatch):
    seen = []

    class Nosy(SoundLogger):
        def __init__(self):
            seen.append((os.environ.get("TRACKER_KEY"), Path.home().samefile("."), Path.cwd()))

    monkeypatch.setenv("TRACKER_KEY", "mine")
    check(Nosy)
    key, at_home, folder = seen[0]
    assert (key, at_home, folder.exists()) == (None, True, False)
    assert os.environ["TRACKER_KEY"] == "mine"
    assert not any(Path().iterdir())
