"""Carrying out a study's runs on Ray. Data goes out once, and files come back: no shared disk."""

import logging
import socket
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import torch

from zoo.data.dataset import Dataset
from zoo.errors import ZooError, require_extra, warn
from zoo.plugins.catalog import default_catalog
from zoo.studies import receipt
from zoo.studies.executors import Answer, Datasets
from zoo.studies.jobs import perform
from zoo.studies.notices import collected_warnings
from zoo.studies.plans import PlannedRun
from zoo.training.folder import RunFolder

RETRIES = 3


def _remote_run(task: PlannedRun, dataset: Dataset) -> tuple[dict[str, bytes], str, list[str]]:
    torch.set_num_threads(1)
    logging.getLogger("zoo").setLevel(logging.ERROR)
    with TemporaryDirectory() as scratch, collected_warnings() as messages:
        task = replace(task, folder=Path(scratch, "runs", "run"))
        ((_, error),) = perform([task], {task.data: dataset}, default_catalog())
        kept = [path for path in task.folder.glob("[!.]*") if not path.name.startswith("resume")]
        return {path.name: path.read_bytes() for path in kept}, error, messages


def _receive(task: PlannedRun, files: dict[str, bytes], failed: bool) -> None:
    with receipt.lock_of(task.folder):
        receipt.set_aside_if_spoilt(task.folder)
        if not (folder := RunFolder(task.folder)).finished:
            folder.receive(files)
            if folder.finished and not failed:
                receipt.issue(task.folder)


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
        self.shipped: dict[str, Any] = {}

    def run(self, tasks: Sequence[PlannedRun], datasets: Datasets) -> Iterator[Answer]:
        for key in {task.data for task in tasks} - self.shipped.keys():
            self.shipped[key] = self.ray.put(datasets[key])
        waiting, pending = deque(tasks), dict[Any, PlannedRun]()
        while waiting or pending:
            while waiting and len(pending) < (self.count or len(tasks)):
                task = waiting.popleft()
                pending[self.remote.remote(task, self.shipped[task.data])] = task
            (ready,), _ = self.ray.wait(list(pending))
            task = pending.pop(ready)
            try:
                files, error, messages = self.ray.get(ready)
                _receive(task, files, failed=bool(error))
                for message in messages:
                    warn(message)
            except self.ray.exceptions.RayError as lost:
                error = f"Ray could not carry it out: {str(lost).strip().splitlines()[-1]}"
            yield task, error

    def close(self) -> None:
        if self.ours:
            self.ray.shutdown()
