"""Carrying out a study's runs on Ray. Data goes out once, and files come back: no shared disk."""

import logging
import socket
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import torch

from zoo.data.dataset import Dataset
from zoo.data.extracting import Item, Outcome
from zoo.data.modality import Extraction
from zoo.errors import ZooError, require_extra, warn
from zoo.interfaces import RunInfo
from zoo.plugins.catalog import default_catalog
from zoo.studies import receipt
from zoo.studies.executors import Answer, Datasets, Executor
from zoo.studies.jobs import perform
from zoo.studies.notices import collected_warnings
from zoo.studies.plans import PlannedRun
from zoo.studies.remote_extraction import chunks, extract_chunk, identity_here
from zoo.studies.sharing import share_frozen
from zoo.training.folder import HISTORY, METRICS, PROVENANCE, RunFolder
from zoo.training.loop import Record
from zoo.training.tracking import Tracking

RETRIES = 3


@dataclass(frozen=True)
class _Returned:
    """`history` holds the epochs that a run got through, also if it has failed."""

    files: dict[str, bytes]
    history: list[Record]
    error: str
    warnings: list[str]


def _remote_run(task: PlannedRun, dataset: Dataset) -> _Returned:
    torch.set_num_threads(1)
    logging.getLogger("zoo").setLevel(logging.ERROR)
    train = task.config.train.model_copy(update={"log": {}})
    with TemporaryDirectory() as scratch, collected_warnings() as messages:
        config, run = task.config.model_copy(update={"train": train}), Path(scratch, "runs", "run")
        task, folder = replace(task, config=config, folder=run), RunFolder(run)
        ((_, error),) = perform([task], {task.data: dataset}, default_catalog())
        kept = [path for path in run.glob("[!.]*") if not path.name.startswith("resume")]
        if folder.finished:
            history = folder.read(HISTORY)
        else:
            history = state.history if (state := folder.load_state()) else []
        return _Returned({path.name: path.read_bytes() for path in kept}, history, error, messages)


def _track(task: PlannedRun, returned: _Returned) -> None:
    """From this machine, which has the user's accounts and keeps its files."""
    folder = RunFolder(task.folder)
    with closing(Tracking(task.config, default_catalog())) as tracking:
        facts = task.config.model_dump(mode="json"), folder.read(PROVENANCE)
        tracking.start(RunInfo(task.folder, *facts, study=task.folder.parent.parent))
        for record in returned.history:
            tracking.epoch(record)
        if folder.finished:
            tracking.end(folder.read(METRICS))


def _receive(task: PlannedRun, returned: _Returned) -> None:
    with receipt.lock_of(task.folder):
        receipt.set_aside_if_spoilt(task.folder)
        if not (folder := RunFolder(task.folder)).finished:
            folder.receive(returned.files)
            if folder.started:
                _track(task, returned)
            if folder.finished and not returned.error:
                share_frozen(task.folder)
                receipt.issue(task.folder)


def _last_line(error: Exception) -> str:
    return str(error).strip().splitlines()[-1]


class _Lane:
    """One run at a time, which another thread can give up."""

    def __init__(self, workers: "RayWorkers") -> None:
        self.workers, self.given_up, self.in_use = workers, threading.Event(), threading.Lock()

    def run(self, tasks: Sequence[PlannedRun], datasets: Datasets) -> Iterator[Answer]:
        with self.in_use:
            answers = list(self.workers.run(tasks, datasets, self.given_up))
        return iter(answers)

    def close(self) -> None:
        self.given_up.set()
        with self.in_use:
            pass


class RayWorkers:
    def __init__(self, address: str, device: str, count: int | None) -> None:
        if device.lower().startswith("cuda:"):
            raise ZooError(f"Ray chooses each run's GPU. Use --device cuda, not {device}.")
        self.count = count
        try:
            # Ray itself would keep trying a dead address for many minutes.
            if (place := urlsplit(address if "//" in address else f"//{address}")).port:
                socket.create_connection((place.hostname, place.port), timeout=10).close()
            self.ray = ray = require_extra("ray", "cluster", "Running on a cluster")
            self.ours = not ray.is_initialized()
            if self.ours:
                ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise ZooError(
                f"Cannot reach Ray at {address!r} ({error}). Check `ray status`."
            ) from error
        gpus = int(device != "cpu" and ray.cluster_resources().get("GPU", 0) > 0)
        self.remote = ray.remote(num_cpus=1, num_gpus=gpus, max_retries=RETRIES)(_remote_run)
        self.extracting = ray.remote(num_cpus=1, num_gpus=gpus, max_retries=RETRIES)(extract_chunk)
        self.shipped: dict[str, Any] = {}
        self.resource = "GPU" if gpus else "CPU"

    def lanes(self) -> list[Executor]:
        count = self.count or int(self.ray.cluster_resources().get(self.resource, 1))
        return [_Lane(self) for _ in range(max(1, count))]

    def run(
        self,
        tasks: Sequence[PlannedRun],
        datasets: Datasets,
        given_up: threading.Event | None = None,
    ) -> Iterator[Answer]:
        for key in {task.data for task in tasks} - self.shipped.keys():
            self.shipped[key] = self.ray.put(datasets[key])
        waiting, pending = deque(tasks), dict[Any, PlannedRun]()
        while waiting or pending:
            while waiting and len(pending) < (self.count or len(tasks)):
                task = waiting.popleft()
                pending[self.remote.remote(task, self.shipped[task.data])] = task
            if given_up and given_up.is_set():
                for reference, task in pending.items():
                    self.ray.cancel(reference, force=True)
                    yield task, "It was given up."
                return
            if not (ended := self.ray.wait(list(pending), timeout=0.2)[0]):
                continue
            task = pending.pop(ready := ended[0])
            try:
                returned = self.ray.get(ready)
                _receive(task, returned)
                error = returned.error
                for message in returned.warnings:
                    warn(message)
            except self.ray.exceptions.RayError as lost:
                error = f"Ray could not carry it out: {_last_line(lost)}"
            yield task, error

    def extract(
        self, extraction: Extraction, items: Sequence[Item], device: str
    ) -> Iterator[Outcome]:
        """Files go out as their content, a few chunks ahead of the workers."""
        ahead = 2 * (self.count or max(1, int(self.ray.cluster_resources().get("CPU", 1))))
        identity, pending = identity_here(extraction), deque[Any]()
        try:
            for chunk in chunks(items):
                pending.append(self.extracting.remote(extraction, identity, chunk, device))
                if len(pending) >= ahead:
                    yield from self.ray.get(pending.popleft())
            while pending:
                yield from self.ray.get(pending.popleft())
        except self.ray.exceptions.RayError as lost:
            raise ZooError(
                f"Ray could not extract {extraction.source}: {_last_line(lost)}"
            ) from None

    def close(self) -> None:
        if self.ours:
            self.ray.shutdown()
