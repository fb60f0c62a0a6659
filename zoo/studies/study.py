"""A study's folder, its data, and the carrying out of whichever runs it still lacks."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock

from zoo.catalog import Catalog, default_catalog
from zoo.data.loading import DataSource, Shelf
from zoo.errors import ZooError
from zoo.experiment import Experiment, prepare
from zoo.files import PathLike, fresh, write_json, write_text
from zoo.layering import ModelSource
from zoo.studies.executors import Executor, InProcess, LocalWorkers
from zoo.studies.jobs import Bar, Outcome, Task
from zoo.training.devices import choose_device
from zoo.training.folder import RUNS, safe_name

log = logging.getLogger("zoo")

FORMAT_VERSION = 1
MAX_RUNS = 100_000
_MARKER = "study.json"

Progress = Callable[[str, Sequence[tuple[str, Outcome | None]]], None]
"""Called with a stage's title, and the name and any outcome of each of its runs."""


class _Once(logging.Filter):
    """Every model of a study would repeat the warnings about its data."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        new = record.getMessage() not in self.seen
        self.seen.add(record.getMessage())
        return new


class Study:
    def __init__(
        self,
        data: DataSource | None,
        workers: int | None,
        ray: str | None,
        catalog: Catalog | None,
        progress: Progress | None,
    ) -> None:
        if workers is not None and not 1 <= workers <= 1024:
            raise ZooError(f"--workers must be from 1 to 1024, not {workers}.")
        self.data, self.workers, self.ray, self.progress = data, workers, ray, progress
        self.catalog, self.shelf = catalog or default_catalog(), Shelf()
        self.folder, self.executed = Path(), 0
        self._executor: Executor | None = None

    @contextmanager
    def open(self) -> Iterator["Study"]:
        log.addFilter(once := _Once())
        try:
            yield self
        except KeyboardInterrupt:
            log.warning("Interrupted. The same command continues the study.")
            raise
        finally:
            log.removeFilter(once)
            if self._executor:
                self._executor.close()

    def prepare(self, model: ModelSource, overrides: Mapping[str, Any]) -> Experiment:
        return prepare(model, self.data, overrides, self.catalog, self.shelf)

    def settle_in(self, output: PathLike | None, name: str, first: Experiment) -> None:
        """Take `output` as the folder, or else one under `runs` named after `name` and the data."""
        name = safe_name(f"{name}-{Path(first.config.data.source or 'data').stem}")
        self.folder = Path(output).expanduser() if output else RUNS / name
        marker = self.folder / _MARKER
        if self.folder.is_file() or (any(self.folder.glob("[!.]*")) and not marker.exists()):
            raise ZooError(f"{self.folder} holds something other than a study. Choose another -o.")
        if not marker.exists():
            write_json(marker, {"format_version": FORMAT_VERSION})

    def task(self, experiment: Experiment, seed_offset: int = 0, bar: Bar | None = None) -> Task:
        config = experiment.config
        train = config.train.model_copy(update={"seed": config.train.seed + seed_offset})
        seeded = replace(experiment, config=config.model_copy(update={"train": train}))
        return Task.of(seeded, self.shelf.key(config.data), self.folder.absolute() / "runs", bar)

    def run(self, title: str, tasks: Sequence[tuple[str, Task]]) -> list[Outcome]:
        """The outcome of each named task. Only those that the folder lacks are carried out."""
        outcomes = {task.folder: task.outcome() for _, task in tasks}
        missing = list({t.folder: t for _, t in tasks if outcomes[t.folder] is None}.values())

        def report() -> None:
            if self.progress:
                self.progress(title, [(name, outcomes[task.folder]) for name, task in tasks])

        report()
        answers = self._start(missing[0]).run(missing, self.shelf.datasets) if missing else ()
        for task, error in answers:
            outcomes[task.folder] = task.outcome() or Outcome("failed", error=error)
            self.executed += 1
            report()
        return [outcomes[task.folder] or Outcome("failed") for _, task in tasks]

    def _start(self, task: Task) -> Executor:
        if self._executor is None and self.ray:
            from zoo.studies.cluster import RayWorkers

            self._executor = RayWorkers(self.ray, task.config.train.device)
        elif self._executor is None:
            on_gpus = choose_device(task.config.train.device).type == "cuda"
            # Other processes know only the installed plugins.
            here = self.workers == 1 or self.catalog is not default_catalog()
            self._executor = (
                InProcess(self.catalog) if here else LocalWorkers(self.workers, on_gpus)
            )
        return self._executor

    def publish(self, files: Mapping[str, str]) -> None:
        """Write the study's results. Different ones from an earlier command move to `earlier`."""
        with FileLock(self.folder / ".lock"):
            marker = json.loads((self.folder / _MARKER).read_bytes())
            before = [self.folder / name for name in {*marker.get("files", ()), *files}]
            before = [path for path in before if path.parent == self.folder and path.is_file()]
            if any(path.read_bytes() != files.get(path.name, "").encode() for path in before):
                earlier = fresh(self.folder / "earlier")
                for path in before:
                    path.rename(earlier / path.name)
            for name, text in files.items():
                write_text(self.folder / name, text)
            write_json(self.folder / _MARKER, marker | {"files": list(files)})
