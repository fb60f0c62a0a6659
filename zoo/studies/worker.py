"""A local worker process. It reads tasks from its standard input, and ends when that closes."""

import logging
import os
import pickle
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import Any


def main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a plugin prints must not mix with the answers
    logging.getLogger("zoo").setLevel(logging.ERROR)

    from zoo.catalog import default_catalog
    from zoo.config import DataConfig
    from zoo.data.loading import open_data
    from zoo.studies.jobs import perform

    requests: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:
        with suppress(Exception):
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        os._exit(0)  # the study is over, or has been killed

    class Datasets(dict[str, Any]):
        def __getitem__(self, key: str) -> Any:
            if isinstance(source := super().__getitem__(key), DataConfig):
                self[key] = open_data(source, None, default_catalog())[0]
            return super().__getitem__(key)

    threading.Thread(target=listen, daemon=True).start()
    datasets = Datasets()
    while True:
        tasks, sources = requests.get()
        datasets.update(sources)
        for answer in perform(tasks, datasets, default_catalog()):
            pickle.dump(answer, answers)
            answers.flush()


if __name__ == "__main__":
    main()
