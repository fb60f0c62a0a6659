"""Starting a local worker's process. It needs no torch, so a command can do it first of all."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from zoo.memory import total_memory

_WORKER_BYTES = 1.5e9
_MOST_SPARES = 8

_spares: list["subprocess.Popen[bytes]"] = []


def usable_cores() -> int:
    process = psutil.Process()
    cores = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1
    return max(1, min(cores, int(total_memory() / _WORKER_BYTES)))


def _launch(gpu: str | None) -> "subprocess.Popen[bytes]":
    environment = os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    environment["CUDA_VISIBLE_DEVICES"] = gpu or "-1"
    command, pipe = [sys.executable, "-P", "-m", "zoo.studies.worker"], subprocess.PIPE
    # In a session of its own, so that Ctrl-C reaches only the study, which then ends it.
    return subprocess.Popen(
        [*command, str(os.getpid())],
        stdin=pipe,
        stdout=pipe,
        env=environment,
        start_new_session=True,
    )


def start(gpu: str | None) -> "subprocess.Popen[bytes]":
    """A worker that sees one GPU, or none."""
    with suppress(IndexError):
        if gpu is None:
            return _spares.pop()
    return _launch(gpu)


def stop(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    with suppress(OSError), process:
        pass  # leaving the block closes the pipes and waits


@contextmanager
def starting_early(workers: int | None, device: str | None, ray: str | None) -> Iterator[None]:
    """Around a study that may well run on the CPU: its workers import torch while it does."""
    useful = "torch" not in sys.modules and not ray and device in (None, "auto", "cpu")
    count = min(workers or _MOST_SPARES, _MOST_SPARES, usable_cores()) if useful else 0
    try:
        _spares.extend(_launch(None) for _ in range(count if count > 1 else 0))
        yield
    finally:
        while _spares:
            stop(_spares.pop())
