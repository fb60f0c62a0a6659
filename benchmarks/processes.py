"""Running a command in a process of its own, and noting what it took. For Linux."""

import compileall
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple


class Cost(NamedTuple):
    """`peak` is the most resident memory in GB, which includes the pages of mapped files."""

    seconds: float
    cpu_seconds: float
    peak: float
    output: str


@cache
def compile_zoo():
    """As installing does. A checkout may be kept from writing its bytecode."""
    for package in ("zoo", "zoo_plugins"):
        compileall.compile_dir(find_spec(package).submodule_search_locations[0], quiet=2)


def run_python(*arguments, cap=None, **environment):
    """`cap` limits the bytes of its private, writable memory (RLIMIT_DATA): the heap, the threads'
    stacks and the libraries' data, whether used or only reserved, but no file mapped for reading.
    """
    compile_zoo()
    limit = cap and (lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)))
    command, started = [sys.executable, *map(str, arguments)], time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            command, stdout=output, stderr=errors, env=os.environ | environment, preexec_fn=limit
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        output.seek(0), errors.seek(0)
        if status:
            raise RuntimeError(f"{' '.join(command)} failed:\n{errors.read()[-3000:]}")
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Cost(seconds, cpu_seconds, usage.ru_maxrss * 1024 / 1e9, output.read())


def run_zoo(*arguments, **settings):
    return run_python("-m", "zoo", *arguments, **settings)
