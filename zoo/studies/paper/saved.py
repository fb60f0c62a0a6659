"""A finished run's model, for the figures that need more than its predictions."""

from zoo.model.checkpoint import load
from zoo.model.composed import Model
from zoo.model.devices import choose_device
from zoo.model.experiment import Experiment
from zoo.studies.plans import PlannedRun


def model_of(run: PlannedRun, experiment: Experiment) -> Model:
    return load(run.folder, catalog=experiment.catalog).to(choose_device(run.config.train.device))
