"""Ending a study's run when its time is up."""

import time
from contextlib import closing
from dataclasses import dataclass

from zoo.errors import ZooError
from zoo.training.loop import Trainer
from zoo.training.turns import Job

CUT_SHORT = "cut-short.txt"
"""The file that marks a run that its deadline has ended."""
TOO_SLOW = "It does not fit in the time"

# The pace is trusted once updates times seconds reach this. Validation comes on top of it.
_EVIDENCE, _FEWEST_SECONDS, _OVERHEAD = 6, 2.0, 1.2


def now() -> float:
    """The wall clock, which other processes and machines share."""
    return time.time()


@dataclass(frozen=True)
class Deadline:
    """A run that is still training `at` this time keeps its best epoch. It gives up early if not
    even one epoch will fit, or if it is of use only `whole` and will not. A `patient` one
    completes its first epoch in any case."""

    at: float
    whole: bool = False
    patient: bool = False

    def watch(self, job: Job[object], trainer: Trainer) -> Job[bool]:
        """Carry out a job that pauses after each of the trainer's turns. True if it was cut."""
        started, untimed = 0.0, 0
        with closing(job):
            for turn, _ in enumerate(job):
                if not turn:  # it also warms up
                    started, untimed = now(), trainer.updates
                if not trainer.history:
                    self._require_room(trainer, trainer.updates - untimed, now() - started)
                elif now() > self.at and not trainer.finished:
                    return True
                yield
        return False

    def _require_room(self, trainer: Trainer, updates: int, seconds: float) -> None:
        if self.patient:
            return
        if now() > self.at:
            raise ZooError(f"{TOO_SLOW}: its first epoch did not end.")
        if updates * seconds >= _EVIDENCE and seconds >= _FEWEST_SECONDS:
            epochs, what = (trainer.settings.epochs, "a run") if self.whole else (1, "an epoch")
            needed = _OVERHEAD * seconds / updates * trainer.steps_per_epoch * epochs
            if now() - seconds + needed > self.at:
                raise ZooError(f"{TOO_SLOW}: {what} would take about {needed:,.0f} s.")
