"""Where a study's runs are carried out: in this process, or in local worker processes."""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Protocol

import psutil
import torch

from zoo.catalog import Catalog
from zoo.data.dataset import Dataset
from zoo.memory import total_memory
from zoo.studies.jobs import Task, perform

RUNS_PER_GPU = 8
_WORKER_BYTES = 1.5e9

Datasets = Mapping[str, Dataset]
Answer = tuple[Task, str]
"""A task that has ended, with its error or an empty string."""


class Executor(Protocol):
    def run(self, tasks: Sequence[Task], datasets: Datasets) -> Iterator[Answer]: ...

    def close(self) -> None: ...


def usable_cores() -> int:
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1
    return max(1, min(cores, int(total_memory() / _WORKER_BYTES)))


class InProcess:
    """One run after another, on one thread like any worker, so that the scores are the same."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog, self.threads = catalog, torch.get_num_threads()
        torch.set_num_threads(1)

    def run(self, tasks: Sequence[Task], datasets: Datasets) -> Iterator[Answer]:
        for task in tasks:
            for _, error in perform([task], datasets, self.catalog):
                yield task, error

    def close(self) -> None:
        torch.set_num_threads(self.threads)


class _Worker:
    def __init__(self, gpu: str | None) -> None:
        self.environment = os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
        self.environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        self.environment |= {} if gpu is None else {"CUDA_VISIBLE_DEVICES": gpu}
        self.process: subprocess.Popen[bytes] | None = None
        self.has: set[str] = set()

    def start(self) -> None:
        if self.process is None:
            command, pipe = [sys.executable, "-P", "-m", "zoo.studies.worker"], subprocess.PIPE
            # In a session of its own, so that Ctrl-C reaches only the study, which then ends it.
            self.process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, env=self.environment, start_new_session=True
            )
            self.has = set()

    def carry_out(self, tasks: list[Task], datasets: Datasets) -> list[Answer]:
        process = self.process
        errors: dict[int, str] = {}
        assert process
        assert process.stdin
        assert process.stdout
        # A source on disk is opened by the worker, which shares the pages of a mapped one.
        new = {t.data: t.config.data if t.config.data.source else datasets[t.data] for t in tasks}
        try:
            pickle.dump((tasks, {k: v for k, v in new.items() if k not in self.has}), process.stdin)
            process.stdin.flush()
            self.has |= new.keys()
            while len(errors) < len(tasks):
                errors.update([pickle.load(process.stdout)])
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self.stop()
        died = (
            f"Its worker process died (exit code {process.returncode}). "
            "If memory ran out, try fewer --workers."
        )
        return [(task, errors.get(number, died)) for number, task in enumerate(tasks)]

    def stop(self) -> None:
        if process := self.process:
            self.process = None
            process.kill()
            with suppress(OSError), process:
                pass  # leaving the block closes the pipes and waits


class LocalWorkers:
    """A single-threaded process for each core, or one for each GPU with several runs at once."""

    def __init__(self, count: int | None, on_gpus: bool) -> None:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = visible.split(",") if visible else list(map(str, range(torch.cuda.device_count())))
        self.workers = [
            _Worker(g) for g in (gpus if on_gpus else [None] * (count or usable_cores()))
        ]
        self.width = max(1, (count or RUNS_PER_GPU * len(gpus)) // len(gpus)) if on_gpus else 1
        self.threads = ThreadPoolExecutor(len(self.workers))

    def run(self, tasks: Sequence[Task], datasets: Datasets) -> Iterator[Answer]:
        width = max(1, min(self.width, len(tasks) // len(self.workers)))
        waiting = deque(list(tasks[start : start + width]) for start in range(0, len(tasks), width))
        busy: dict[Future[list[Answer]], _Worker] = {}
        while waiting or busy:
            for worker in self.workers:
                if waiting and worker not in busy.values():
                    worker.start()
                    busy[self.threads.submit(worker.carry_out, waiting.popleft(), datasets)] = (
                        worker
                    )
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                del busy[future]
                for task, error in (answers := future.result()):
                    if error and len(answers) > 1:  # it may only have lacked room beside the others
                        waiting.append([task])
                    else:
                        yield task, error

    def close(self) -> None:
        for worker in self.workers:
            worker.stop()
        self.threads.shutdown()
