"""Carrying out a study's planned runs in this process."""

import time
import traceback
from collections.abc import Iterator, Sequence
from typing import Any

from filelock import Timeout

from zoo.data.dataset import Dataset
from zoo.errors import ZooError
from zoo.io.files import write_json, write_text
from zoo.model.devices import named_device
from zoo.model.experiment import Experiment
from zoo.plugins.catalog import Catalog
from zoo.studies import receipt
from zoo.studies.deadline import CUT_SHORT
from zoo.studies.identity import code_hash
from zoo.studies.plans import PRUNED, PlannedRun
from zoo.studies.sharing import share_frozen
from zoo.training.folder import Busy, RunFolder
from zoo.training.loop import Trainer
from zoo.training.results import conclude
from zoo.training.run import execute, make_trainer
from zoo.training.turns import Job, interleave

_ERROR = "error.txt"


class _Pruned(Exception):
    pass


def _conclude_early(experiment: Experiment, trainer: Trainer, folder: RunFolder) -> None:
    with folder.locked():
        epochs = len(trainer.history)
        write_text(folder.path / CUT_SHORT, f"Its time was up after {epochs} epoch(s).\n")
        trainer.load_best()
        conclude(experiment, trainer, folder, in_study=True)


def _train(task: PlannedRun, experiment: Experiment, may_start_again: bool) -> Job[None]:
    def prune(trainer: Trainer) -> None:
        if task.pruning and task.pruning.stops_at(trainer.history):
            write_json(task.folder / PRUNED, trainer.history)
            raise _Pruned

    trainer, folder = make_trainer(experiment), RunFolder(task.folder)
    job = execute(
        experiment, trainer, folder, True, on_epoch=prune, study=task.folder.parent.parent
    )
    try:
        if task.deadline is None:
            yield from job
        elif (yield from task.deadline.watch(job, trainer)):
            _conclude_early(experiment, trainer, folder)
        return
    except ZooError as error:
        if isinstance(error, Busy) or trainer.busy_seconds or not may_start_again:
            raise
    del trainer, job
    receipt.set_aside(task.folder)  # what an interrupted run left cannot be resumed
    yield from _train(task, experiment, may_start_again=False)


def _attempt(task: PlannedRun, dataset: Dataset, catalog: Catalog, in_company: bool) -> Job[None]:
    if code_hash(task.config, catalog) != task.code:
        raise ZooError(
            "This worker has other code for the model. Install the same versions everywhere."
        )
    experiment = Experiment.again(task.config, dataset, task.target, task.split, catalog)
    shared_gpu = in_company and named_device(task.config.train.device).type != "cpu"
    while not task.outcome():
        try:
            with receipt.lock_of(task.folder).acquire(blocking=False):
                receipt.set_aside_if_spoilt(task.folder)
                if not RunFolder(task.folder).finished:
                    (task.folder / _ERROR).unlink(missing_ok=True)
                    yield from _train(task, experiment, any(task.folder.glob("[!.]*")))
                    share_frozen(task.folder)
                    receipt.issue(task.folder, shared_gpu)
                return
        except _Pruned:
            return
        except (Timeout, Busy):  # another command is carrying out this very run
            time.sleep(0.1)
            yield


def perform(
    tasks: Sequence[PlannedRun], datasets: Any, catalog: Catalog
) -> Iterator[tuple[int, str]]:
    """Carry out the tasks together. Yields each one's number, and its error or an empty string."""

    def guarded(number: int, task: PlannedRun) -> Job[tuple[int, str]]:
        try:
            catalog.restore(task.prototypes)
            yield from _attempt(task, datasets[task.data], catalog, len(tasks) > 1)
        except Exception as error:
            write_text(task.folder / _ERROR, traceback.format_exc())
            return number, str(error) if isinstance(error, ZooError) else repr(error)
        return number, ""

    return interleave((guarded(*item) for item in enumerate(tasks)), len(tasks))
