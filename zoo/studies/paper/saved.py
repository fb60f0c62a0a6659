"""A finished run's model, for the figures that need more than its predictions."""

from collections.abc import Iterator
from contextlib import contextmanager

from zoo.errors import ZooError, warn
from zoo.model.checkpoint import load
from zoo.model.composed import Model
from zoo.model.devices import choose_device
from zoo.model.experiment import Experiment
from zoo.studies.plans import PlannedRun


def model_of(run: PlannedRun, experiment: Experiment) -> Model:
    return load(run.folder, catalog=experiment.catalog).to(choose_device(run.config.train.device))


@contextmanager
def or_left_out(what: str) -> Iterator[None]:
    """A model that cannot be run here, or not on spoilt inputs, must not cost the whole report."""
    try:
        yield
    except ZooError as error:
        warn(f"The report lacks {what}. {error}")
