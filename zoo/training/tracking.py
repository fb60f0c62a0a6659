"""Telling a run's loggers how it goes. One that fails costs its own record, and not the run."""

import random
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from copy import deepcopy
from typing import Any

import numpy as np
import torch

from zoo.config import Config
from zoo.errors import ZooError, warn
from zoo.interfaces import Logger, RunInfo
from zoo.metrics import Scores
from zoo.plugins.catalog import Catalog


@contextmanager
def _aside() -> Iterator[None]:
    """What a logger draws leaves the random state alone, and what it prints leaves `--json`."""
    with ExitStack() as stack, torch.random.fork_rng(devices=[]), redirect_stdout(sys.stderr):
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        yield


class Tracking:
    """Each logger gets its own copy of what it is told."""

    def __init__(self, config: Config, catalog: Catalog) -> None:
        """Building a logger checks that it can work, before anything is trained or written."""
        self.loggers: dict[str, Logger] = {}
        for name, options in config.train.log.items():
            logger = catalog.load("logger", name)
            if not (isinstance(logger, type) and issubclass(logger, Logger)):
                raise ZooError(f"The logger {name!r} must subclass zoo.interfaces.Logger.")
            with _aside():
                self.loggers[name] = logger(**deepcopy(options))
        self._open: dict[str, Logger] = {}

    def _tell(self, call: Callable[[Logger], None]) -> dict[str, Logger]:
        """Returns the loggers that have failed at it."""
        failed = {}
        for name, logger in list(self._open.items()):
            try:
                with _aside():
                    call(logger)
            except Exception as error:
                failed[name] = self._open.pop(name)
                warn(f"The logger {name} failed, and the run goes on without it ({error!r:.300}).")
        return failed

    def start(self, run: RunInfo) -> None:
        self._open = dict(self.loggers)
        self._tell(lambda logger: logger.start(deepcopy(run)))

    def epoch(self, record: Mapping[str, Any]) -> None:
        for logger in self._tell(lambda logger: logger.epoch(deepcopy(record))).values():
            with suppress(Exception), _aside():
                logger.end(None)

    def end(self, metrics: Mapping[str, Scores] | None) -> None:
        self._tell(lambda logger: logger.end(deepcopy(metrics)))
        self._open = {}

    def close(self) -> None:
        """End a run that has not finished."""
        self.end(None)
