"""A local worker process. It reads tasks from its standard input, and ends with its study."""

import gc
import logging
import os
import pickle
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import psutil


def _end_with(study: int) -> None:
    """Watches the process, not the pipe: on Windows, a thread that waits on standard input
    blocks the loading of libraries such as SciPy's."""
    with suppress(psutil.Error):
        process = psutil.Process(study)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    os._exit(0)


def main() -> None:
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # What a plugin reads or prints must not mix with the requests and the answers.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    threading.Thread(target=_end_with, args=[int(sys.argv[1])], daemon=True).start()
    logging.getLogger("zoo").setLevel(logging.ERROR)

    gc.disable()  # the imports make many objects, and no garbage
    from zoo.config import DataConfig
    from zoo.data.loading import open_data
    from zoo.memory import return_freed_memory, reuse_freed_memory
    from zoo.plugins.catalog import default_catalog
    from zoo.studies.jobs import perform
    from zoo.studies.notices import collected_warnings

    class Datasets(dict[str, Any]):
        def __getitem__(self, key: str) -> Any:
            if isinstance(source := super().__getitem__(key), DataConfig):
                self[key] = open_data(source, None, default_catalog())[0]
            return super().__getitem__(key)

    gc.freeze()
    gc.enable()
    reuse_freed_memory()
    datasets = Datasets()
    with collected_warnings() as messages, suppress(EOFError, BrokenPipeError):
        while True:
            tasks, sources = pickle.load(requests)
            datasets.update(sources)
            for number, error in perform(tasks, datasets, default_catalog()):
                pickle.dump((number, error, messages), answers)
                answers.flush()
                messages.clear()
            return_freed_memory()


if __name__ == "__main__":
    main()
