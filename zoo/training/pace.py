"""How long a run will take, from the pace of its first updates."""

from contextlib import closing

from zoo.model.forecast import Forecast
from zoo.training.loop import Trainer
from zoo.training.turns import Job

_VALIDATION_COST = 1 / 3
"""Of a row, as a share of what training on it costs."""


def with_forecast(job: Job[None], trainer: Trainer) -> Job[None]:
    """The trainer's `job`, which now also says when it will end."""
    if not trainer.in_steps:
        return (yield from job)
    settings, epochs_before, updates_before = (
        trainer.settings,
        len(trainer.history),
        trainer.updates,
    )
    early = ", or less if it stops early" if 0 < settings.patience < settings.epochs else ""
    forecast = Forecast(f"Training will take about %s more{early}.")
    validation = _VALIDATION_COST * len(trainer.valid[0]) / len(trainer.rows)
    with closing(job):
        for _ in job:
            updates = trainer.updates - updates_before
            epochs = settings.epochs - epochs_before - updates / trainer.steps_per_epoch
            forecast.step(epochs + validation * (settings.epochs - len(trainer.history)))
            yield
