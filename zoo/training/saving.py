"""When a run writes the state that it can resume from."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SECONDS_AT_RISK = 5


class Saver:
    """Writes after every epoch. But the writing can be much of a short epoch's time, so a `sparing`
    one lets `SECONDS_AT_RISK` pass between two writes, and before the first unless `promptly`."""

    def __init__(self, write: Callable[[], None], sparing: bool, promptly: bool = False) -> None:
        self.write, self.pause = write, SECONDS_AT_RISK * sparing
        self.written = time.monotonic() - self.pause * promptly

    @contextmanager
    def epoch_ends(self) -> Iterator[None]:
        """Around whatever is told of an epoch. If that stops the run, the epoch is kept."""
        if due := time.monotonic() - self.written >= self.pause:
            self.write()
            self.written = time.monotonic()
        try:
            yield
        except BaseException:
            if not due:
                self.write()
            raise
