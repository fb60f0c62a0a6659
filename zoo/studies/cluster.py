"""Carrying out a study's runs on Ray. Data goes out once, and files come back: no shared disk."""

import logging
import socket
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import torch

from zoo.catalog import default_catalog
from zoo.data.dataset import Dataset
from zoo.errors import ZooError, require_extra
from zoo.studies.executors import Answer, Datasets
from zoo.studies.jobs import Task, perform
from zoo.training.folder import RunFolder

RETRIES = 3


def _remote_run(task: Task, dataset: Dataset) -> tuple[dict[str, bytes], str]:
    torch.set_num_threads(1)
    logging.getLogger("zoo").setLevel(logging.ERROR)
    with TemporaryDirectory() as scratch:
        task = replace(task, folder=Path(scratch))
        ((_, error),) = perform([task], {task.data: dataset}, default_catalog())
        kept = [path for path in task.folder.glob("[!.]*") if not path.name.startswith("resume")]
        return {path.name: path.read_bytes() for path in kept}, error


class RayWorkers:
    def __init__(self, address: str, device: str) -> None:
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

    def run(self, tasks: Sequence[Task], datasets: Datasets) -> Iterator[Answer]:
        for key in {task.data for task in tasks} - self.shipped.keys():
            self.shipped[key] = self.ray.put(datasets[key])
        pending = {self.remote.remote(task, self.shipped[task.data]): task for task in tasks}
        while pending:
            (ready,), _ = self.ray.wait(list(pending))
            task = pending.pop(ready)
            try:
                files, error = self.ray.get(ready)
                RunFolder(task.folder).receive(files)
            except self.ray.exceptions.RayError as lost:
                error = f"Ray could not carry it out: {str(lost).strip().splitlines()[-1]}"
            yield task, error

    def close(self) -> None:
        if self.ours:
            self.ray.shutdown()
