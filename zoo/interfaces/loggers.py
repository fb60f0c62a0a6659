"""Loggers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from zoo.metrics import Scores


@dataclass(frozen=True)
class RunInfo:
    """`config` and `provenance` are as in the run's files. `history` holds the records of the
    epochs before it was resumed. `study` is the folder of any study that it belongs to."""

    folder: Path
    config: Mapping[str, Any]
    provenance: Mapping[str, Any]
    history: Sequence[Mapping[str, Any]] = ()
    study: Path | None = None


class Logger(ABC):
    """Passes a run's course on to a tracker. Built as `Logger(**options)`, once for each run."""

    plugin_kind: ClassVar[str] = "logger"

    @abstractmethod
    def start(self, run: RunInfo) -> None: ...

    @abstractmethod
    def epoch(self, record: Mapping[str, Any]) -> None:
        """One entry of `history.json`."""

    @abstractmethod
    def end(self, metrics: Mapping[str, Scores] | None) -> None:
        """What `metrics.json` holds, or None if the run has failed or was stopped."""
