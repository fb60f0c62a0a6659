"""Checks for loggers. Each takes a function that builds a new one."""

import os
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

from zoo.config import Config
from zoo.interfaces import Logger, RunInfo
from zoo.io.files import write_text
from zoo.metrics import Scores
from zoo.testing.subject import require
from zoo.training.folder import RunFolder

Build = Callable[[], Logger]

_KEPT_VARIABLES = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "SYSTEMROOT", "LANG", "TMPDIR", "TEMP")


@contextmanager
def _new_user() -> Iterator[Path]:
    """An empty home and working folder, and none of the user's variables. A logger finds no
    account or server there, so the checks' invented runs stay on this machine."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as home, chdir(home):
        variables = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
        with mock.patch.dict(os.environ, variables, clear=True, HOME=home, USERPROFILE=home):
            yield Path(home)


def _scores(loss: float) -> Scores:
    """As with real data, a score may be undefined, or named after any class."""
    return {"loss": loss, "accuracy": 0.5, "auc": None, "f1.très bien (+2)": 0.25}


def _record(epoch: int) -> dict[str, Any]:
    terms = {"losses": {"task": 0.5, "method.term": 0.25}} if epoch > 1 else {}
    facts = {"lr": 1e-3, "valid": _scores(1 / epoch), "decision": None, "stale": 0, "seconds": 0.1}
    return {"epoch": epoch, "train_loss": 0.75, **terms, **facts}


def _run(folder: Path, done: int = 0, study: Path | None = None) -> RunInfo:
    folder.mkdir(parents=True, exist_ok=True)
    config = Config.model_validate({"model": {"fusion": {"name": "synthetic"}}})
    history = [_record(epoch + 1) for epoch in range(done)]
    provenance = {"seed": 0, "data_hash": "0" * 64}
    return RunInfo(folder, config.model_dump(mode="json"), provenance, history, study)


def _tell(logger: Logger, run: RunInfo, epochs: int, finish: bool) -> None:
    logger.start(run)
    for epoch in range(len(run.history), epochs):
        logger.epoch(_record(epoch + 1))
    logger.end({"valid": _scores(0.5), "test": {}} if finish else None)


def built_quietly(build: Build) -> None:
    """Building it writes nothing: one is also built only to see that it can work."""
    with _new_user() as home:
        build()
        require(not any(home.iterdir()), "it wrote a file before `start`")


def whole_run(build: Build) -> None:
    """It takes a run with undefined scores and no test rows, and spares the run's own files."""
    with _new_user() as home:
        files = RunFolder(home / "run").files
        for path in files:
            write_text(path, "{}")
        _tell(build(), _run(home / "run"), epochs=2, finish=True)
        for path in files:
            require(path.exists() and path.read_bytes() == b"{}", f"it changed {path.name}")


def resumed_run(build: Build) -> None:
    """It takes a run that stops before its first epoch is over, and is resumed further on."""
    with _new_user() as home:
        _tell(build(), _run(home / "run"), epochs=0, finish=False)
        _tell(build(), _run(home / "run", done=1), epochs=2, finish=True)


def runs_in_turns(build: Build) -> None:
    """Two can be open in one process, since a study's runs may take turns."""
    with _new_user() as home:
        first = build()
        first.start(_run(home / "runs" / "first", study=home))
        _tell(build(), _run(home / "runs" / "second", study=home), epochs=1, finish=True)
        first.epoch(_record(1))
        first.end(None)


CHECKS = (built_quietly, whole_run, resumed_run, runs_in_turns)
