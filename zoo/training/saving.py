"""When a run writes the state that it can resume from."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

SECONDS_AT_RISK = 5
MANY_WEIGHTS = 10**6  # from here on, a write takes much of a short epoch on a CPU too


class Saver:
    """Writes after every epoch. But the writing can be much of a short epoch's time, so a `sparing`
    one lets `SECONDS_AT_RISK` pass between two writes, and before the first unless `promptly`.
    `clock` gives the run's own seconds, so runs that take turns write as often as one alone."""

    def __init__(
        self,
        write: Callable[[], None],
        clock: Callable[[], float],
        sparing: bool,
        promptly: bool = False,
    ) -> None:
        self.write, self.clock, self.pause = write, clock, SECONDS_AT_RISK * sparing
        self.written = clock() - self.pause * promptly

    @contextmanager
    def epoch_ends(self) -> Iterator[None]:
        """Around whatever is told of an epoch. If that stops the run, the epoch is kept."""
        if due := self.clock() - self.written >= self.pause:
            self.write()
            self.written = self.clock()
        try:
            yield
        except BaseException:
            if not due:
                self.write()
            raise
