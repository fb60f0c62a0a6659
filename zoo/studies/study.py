"""A study's folder, its data, and the carrying out of whichever runs it still lacks."""

import json
import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import torch

from zoo.config.layering import ModelSource
from zoo.data.extracting import Item, extracting_by
from zoo.data.loading import OpenSources
from zoo.data.modality import Extraction
from zoo.data.sources import DataSource
from zoo.errors import ZooError
from zoo.io.files import PathLike, data_paths
from zoo.model.devices import choose_device, named_device
from zoo.model.experiment import Experiment, prepare
from zoo.plugins.catalog import Catalog, default_catalog
from zoo.studies.executors import Answer, Executor, InProcess, LocalWorkers
from zoo.studies.folder import StudyFolder
from zoo.studies.notices import each_warning_once
from zoo.studies.plans import Outcome, PlannedRun, PruningRule
from zoo.studies.processes import usable_cores
from zoo.training.folder import RUNS, safe_name
from zoo.training.tracking import Tracking

if TYPE_CHECKING:
    from zoo.studies.cluster import RayWorkers

log = logging.getLogger("zoo")

MAX_RUNS = 100_000

Progress = Callable[[str, Sequence[tuple[str, Outcome | None]]], None]
"""Called with a stage's title, and the name and any outcome of each of its runs."""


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
        self.catalog, self.sources = catalog or default_catalog(), OpenSources()
        self.folder, self.executed = Path(), 0
        self.inputs: set[Path] = set()
        self._executors: dict[tuple[str, bool], Executor] = {}

    @contextmanager
    def open(self) -> Iterator["Study"]:
        try:
            with each_warning_once(), extracting_by(self._extract if self.ray else None):
                yield self
        except KeyboardInterrupt:
            log.warning("Interrupted. The same command continues the study.")
            raise
        finally:
            for executor in reversed(self._executors.values()):
                executor.close()

    def prepare(self, model: ModelSource, overrides: Mapping[str, Any]) -> Experiment:
        experiment = prepare(model, self.data, overrides, self.catalog, self.sources)
        Tracking(experiment.config, self.catalog)  # a missing extra is named before any run
        self.inputs.update(data_paths(experiment.config.data.model_dump()))
        if isinstance(model, str | Path):
            self.inputs.add(Path(model).expanduser())
        return experiment

    def settle_in(
        self, output: PathLike | None, name: str, first: Experiment, results: Collection[str]
    ) -> None:
        """Take `output` as the folder, or else one under `runs` named after `name` and the data.
        `results` names the files that will be published."""
        self.settle_for(output, name, first.config.data.source, results)

    def settle_for(
        self, output: PathLike | None, name: str, source: str | None, results: Collection[str]
    ) -> None:
        """The same, before any experiment is prepared."""
        name = safe_name(f"{name}-{Path(source or 'data').stem}")
        self.folder = Path(output).expanduser() if output else RUNS / name
        StudyFolder(self.folder, self.inputs).claim(results)

    def task(
        self, experiment: Experiment, seed_offset: int = 0, pruning: PruningRule | None = None
    ) -> PlannedRun:
        config = experiment.config
        train = config.train.model_copy(update={"seed": config.train.seed + seed_offset})
        seeded = replace(experiment, config=config.model_copy(update={"train": train}))
        key, whole = self.sources.key(config.data), experiment.dataset.whole
        if config.data.extractors:  # a worker may not reach the raw files, so it gets the features
            made = {n: m for n, m in experiment.dataset.modalities.items() if m.extraction}
            key += json.dumps([list(made), config.data.extractors, config.data.transcribe])
            self.sources.datasets.setdefault(key, whole.with_modalities(made))
        return PlannedRun.of(seeded, key, self.folder.absolute() / "runs", pruning)

    def run(self, title: str, tasks: Sequence[tuple[str, PlannedRun]]) -> list[Outcome]:
        """The outcome of each named task. Only those that the folder lacks are carried out."""
        outcomes = {task.folder: task.outcome() for _, task in tasks}
        missing = list({t.folder: t for _, t in tasks if outcomes[t.folder] is None}.values())

        def report() -> None:
            if self.progress:
                self.progress(title, [(name, outcomes[task.folder]) for name, task in tasks])

        report()
        for task, error in self._carry_out(missing):
            outcomes[task.folder] = task.outcome() or Outcome("failed", error=error)
            self.executed += 1
            report()
        for _, task in tasks:
            if (outcome := outcomes[task.folder]) and outcome.status == "done":
                task.follow_the_data()
        return [outcomes[task.folder] or Outcome("failed") for _, task in tasks]

    def lanes(self, device: str) -> list[Executor]:
        """An executor for each run at a time, for a study that starts its runs one by one. The
        caller closes them."""
        portable = all(own.portable for own in self.catalog.prototypes.values())
        executor = self._executor(device, portable)
        if self.ray:
            return cast("RayWorkers", executor).lanes()
        if isinstance(executor, InProcess):
            return [executor]
        places = [named_device(device)]
        if places[0].type == "cuda" and places[0].index is None:
            places = [torch.device("cuda", index) for index in range(torch.cuda.device_count())]
        count = self.workers or (usable_cores() if places[0].type == "cpu" else len(places))
        return [LocalWorkers(1, places[lane % len(places)]) for lane in range(count)]

    def _carry_out(self, tasks: Sequence[PlannedRun]) -> Iterator[Answer]:
        def place(task: PlannedRun) -> tuple[str, bool]:
            return task.config.train.device, all(own.portable for own in task.prototypes)

        for key in dict.fromkeys(map(place, tasks)):
            own = [task for task in tasks if place(task) == key]
            yield from self._executor(*key).run(own, self.sources.datasets)

    def _extract(self, extraction: Extraction, items: Sequence[Item], device: str) -> Iterator[Any]:
        return cast("RayWorkers", self._executor(device, True)).extract(extraction, items, device)

    def _executor(self, device: str, portable: bool) -> Executor:
        if (key := (device, portable)) not in self._executors:
            self._executors[key] = self._start(*key)
        return self._executors[key]

    def _start(self, name: str, portable: bool) -> Executor:
        if self.ray:
            from zoo.studies.cluster import RayWorkers

            return RayWorkers(self.ray, name, self.workers)
        # A GPU's runs get a process of their own, which can be replaced after a CUDA error.
        on_gpu = (device := named_device(name)).type == "cuda"
        if not on_gpu:
            choose_device(name)
        # Other processes know only the installed plugins, and what they can be sent.
        if (
            self.catalog is not default_catalog()
            or not portable
            or (self.workers == 1 and not on_gpu)
        ):
            return InProcess(self.catalog)
        return LocalWorkers(self.workers, device)

    def publish(self, files: Mapping[str, str]) -> None:
        StudyFolder(self.folder, self.inputs).publish(files)
