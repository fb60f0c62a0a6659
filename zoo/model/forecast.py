"""Saying early how long a piece of work will take."""

import logging
from time import perf_counter

log = logging.getLogger("zoo")

FEWEST_STEPS, FEWEST_SECONDS = 4, 5
SHORT_SECONDS = 30


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{round(seconds, -1):.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 6000 else f"{seconds / 3600:.1f} hours"


class Forecast:
    """Logs `message` once, with the time that is left for its `%s`, unless that is short.
    The first step is not timed, since it also warms up."""

    def __init__(self, message: str) -> None:
        self.message, self.steps, self.settled = message, 0, False
        self.started, self.left_at_start = 0.0, 0.0

    def step(self, left: float) -> None:
        """A step has ended, and this much work is `left`, in any unit."""
        if self.settled:
            return
        if not self.steps:
            self.started, self.left_at_start = perf_counter(), left
        self.steps += 1
        spent = perf_counter() - self.started
        if self.steps > FEWEST_STEPS and spent >= FEWEST_SECONDS:
            self.settled = True
            if (seconds := spent * left / (self.left_at_start - left)) >= SHORT_SECONDS:
                log.info(self.message, duration(seconds))
