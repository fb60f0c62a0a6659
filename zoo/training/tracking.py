"""Telling a run's loggers how it goes. One that fails costs its own record, and not the run."""

from collections.abc import Callable, Mapping
from typing import Any

from zoo.config import Config
from zoo.errors import ZooError, warn
from zoo.interfaces import Logger, RunInfo
from zoo.metrics import Scores
from zoo.plugins.catalog import Catalog


class Tracking:
    def __init__(self, config: Config, catalog: Catalog) -> None:
        """Building a logger checks that it can work, before anything is trained or written."""
        self.loggers: dict[str, Logger] = {}
        for name, options in config.train.log.items():
            logger = catalog.load("logger", name)
            if not (isinstance(logger, type) and issubclass(logger, Logger)):
                raise ZooError(f"The logger {name!r} must subclass zoo.interfaces.Logger.")
            self.loggers[name] = logger(**options)
        self._open: dict[str, Logger] = {}

    def _tell(self, call: Callable[[Logger], None]) -> None:
        for name, logger in list(self._open.items()):
            try:
                call(logger)
            except Exception as error:
                del self._open[name]
                warn(f"The logger {name} failed, and the run goes on without it ({error!r:.300}).")

    def start(self, run: RunInfo) -> None:
        self._open = dict(self.loggers)
        self._tell(lambda logger: logger.start(run))

    def epoch(self, record: Mapping[str, Any]) -> None:
        self._tell(lambda logger: logger.epoch(record))

    def end(self, metrics: Mapping[str, Scores] | None) -> None:
        self._tell(lambda logger: logger.end(metrics))
        self._open = {}

    def close(self) -> None:
        """End a run that has not finished."""
        self.end(None)
