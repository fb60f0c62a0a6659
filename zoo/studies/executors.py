"""Where a study's runs are carried out: in this process, or in local worker processes."""

import os
import pickle
import subprocess
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import compress
from math import ceil
from typing import Protocol

import torch

from zoo.data.dataset import Dataset
from zoo.errors import warn
from zoo.plugins.catalog import Catalog, default_catalog
from zoo.studies.jobs import perform
from zoo.studies.plans import PlannedRun
from zoo.studies.processes import start, stop, usable_cores

MAX_RUNS_PER_GPU = 32
"""torch has this many streams, and two runs must never share one."""
RUNS_PER_PROCESS, PROCESSES_PER_GPU = 4, 4
"""Small runs share a GPU on streams, and several processes share the host's part of the work."""

Datasets = Mapping[str, Dataset]
Answer = tuple[PlannedRun, str]
"""A task that has ended, with its error or an empty string."""


class Executor(Protocol):
    def run(self, tasks: Sequence[PlannedRun], datasets: Datasets) -> Iterator[Answer]: ...

    def close(self) -> None: ...


class InProcess:
    """One run after another, on one thread like any worker, so that the scores are the same."""

    def __init__(self, catalog: Catalog) -> None:
        self.catalog, self.threads = catalog, torch.get_num_threads()
        torch.set_num_threads(1)

    def run(self, tasks: Sequence[PlannedRun], datasets: Datasets) -> Iterator[Answer]:
        for task in tasks:
            for _, error in perform([task], datasets, self.catalog):
                yield task, error

    def close(self) -> None:
        torch.set_num_threads(self.threads)


class _Worker:
    """A process that sees one GPU, or none, and carries out up to `width` runs at once."""

    def __init__(self, gpu: str | None, width: int = 1) -> None:
        self.gpu, self.width = gpu, width
        self.warnings: list[str] = []
        self.process: subprocess.Popen[bytes] | None = None
        self.has: set[str] = set()

    def start(self) -> None:
        if self.process is None:
            self.process, self.has = start(self.gpu), set()

    def carry_out(self, tasks: list[PlannedRun], datasets: Datasets) -> list[Answer]:
        process = self.process
        errors: dict[int, str] = {}
        assert process
        assert process.stdin
        assert process.stdout
        # A source on disk is opened by the worker, which shares the pages of a mapped one.
        new = {t.data: t.config.data if t.config.data.source else datasets[t.data] for t in tasks}
        sent = [task.on("cuda") for task in tasks] if self.gpu else tasks
        try:
            pickle.dump((sent, {k: v for k, v in new.items() if k not in self.has}), process.stdin)
            process.stdin.flush()
            self.has |= new.keys()
            while len(errors) < len(tasks):
                number, errors[number], warnings = pickle.load(process.stdout)
                self.warnings += warnings
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            self.stop()
        if self.gpu and any(errors.values()):
            self.stop()  # after some CUDA errors, every later call in the process fails
        died = (
            f"Its worker process died (exit code {process.returncode}). "
            "If memory ran out, try fewer --workers."
        )
        return [(task, errors.get(number, died)) for number, task in enumerate(tasks)]

    def stop(self) -> None:
        if process := self.process:
            self.process = None
            stop(process)


def _spread(count: int, places: int) -> list[int]:
    return [len(range(place, count, places)) for place in range(min(places, count))]


def _gpu_workers(count: int | None, index: int | None) -> list[_Worker]:
    """`count` runs at a time, spread over all the visible GPUs or on the one at `index`."""
    present = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = [gpu.strip() for gpu in visible.split(",")] if visible else map(str, range(present))
    chosen = [gpu for k, gpu in enumerate(gpus) if k < present and index in (None, k)]
    if count and count > (most := MAX_RUNS_PER_GPU * len(chosen)):
        warn(f"A GPU takes at most {MAX_RUNS_PER_GPU} runs at once, so --workers is {most}.")
        count = most
    processes = max(1, min(PROCESSES_PER_GPU, usable_cores() // len(chosen)))
    count = count or RUNS_PER_PROCESS * processes * len(chosen)
    workers = []
    for gpu, runs in zip(chosen, _spread(count, len(chosen)), strict=False):
        widths = _spread(runs, max(1, min(processes, runs // RUNS_PER_PROCESS)))
        workers += [(rank, _Worker(gpu, width)) for rank, width in enumerate(widths)]
    return [worker for _, worker in sorted(workers, key=lambda pair: pair[0])]


def _is_small(task: PlannedRun) -> bool:
    """A run without graphs may well have a pretrained network, which fills a GPU by itself."""
    parts = (default_catalog().load(kind, name) for kind, name in task.config.components)
    return all(getattr(part, "capturable", True) for part in parts)


def _group_size(width: int, workers: int, tasks: int, left: int) -> int:
    """Where it can, it leaves no run by itself, which would pass for having had its GPU alone."""
    size = min(width, max(2, ceil(tasks / workers)), left)
    if left - size == 1 and width > 2:
        return size + 1 if size < width else size - 1
    return size


class LocalWorkers:
    """Single-threaded processes: by default one for each core, or a few for each GPU."""

    def __init__(self, count: int | None, device: torch.device) -> None:
        self.shares_any = count is not None
        if device.type == "cuda":
            self.workers = _gpu_workers(count, device.index)
        else:
            count = count or (usable_cores() if device.type == "cpu" else 1)
            self.workers = [_Worker(None) for _ in range(count)]
        self.threads = ThreadPoolExecutor(len(self.workers))

    def run(self, tasks: Sequence[PlannedRun], datasets: Datasets) -> Iterator[Answer]:
        firsts = {worker.gpu: worker for worker in reversed(self.workers)}
        if None in firsts or all(worker.width == 1 for worker in self.workers):
            yield from self._deal(tasks, datasets, self.workers, together=False)
            return
        shares = [len(tasks) > len(firsts) and (self.shares_any or _is_small(t)) for t in tasks]
        alone = [task for task, fits in zip(tasks, shares, strict=True) if not fits]
        shared = list(compress(tasks, shares))
        for task, error in self._deal(shared, datasets, self.workers, together=True):
            if error:  # it may only have lacked room beside the others
                alone.append(task)
            else:
                yield task, error
        for worker in self.workers if alone else ():
            if worker is not firsts[worker.gpu]:
                worker.stop()
        yield from self._deal(alone, datasets, self.workers[: len(firsts)], together=False)

    def _deal(
        self,
        tasks: Sequence[PlannedRun],
        datasets: Datasets,
        workers: list[_Worker],
        together: bool,
    ) -> Iterator[Answer]:
        waiting = deque(tasks)
        busy: dict[Future[list[Answer]], _Worker] = {}
        while waiting or busy:
            for worker in workers:
                if waiting and worker not in busy.values():
                    width = worker.width if together else 1
                    size = _group_size(width, len(workers), len(tasks), len(waiting))
                    group = [waiting.popleft() for _ in range(size)]
                    worker.start()
                    busy[self.threads.submit(worker.carry_out, group, datasets)] = worker
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                worker = busy.pop(future)
                while worker.warnings:
                    warn(worker.warnings.pop(0))
                yield from future.result()

    def close(self) -> None:
        for worker in self.workers:
            worker.stop()
        self.threads.shutdown()
