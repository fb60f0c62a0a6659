"""One run of a study: what identifies it, how it is carried out, and what came of it."""

import ast
import json
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from filelock import Timeout

from zoo.config import Config
from zoo.data.dataset import Dataset
from zoo.errors import ZooError
from zoo.io.files import write_json, write_text
from zoo.io.yamlio import dump_yaml, read_yaml
from zoo.model.devices import named_device
from zoo.model.experiment import Experiment
from zoo.plugins.catalog import Catalog
from zoo.studies import receipt
from zoo.tasks.target import Array, Target
from zoo.training import folder as files
from zoo.training.folder import Busy, RunFolder
from zoo.training.loop import Record, Trainer
from zoo.training.run import execute, make_trainer
from zoo.training.turns import Job, interleave

_PRUNED, _ERROR = "pruned.json", "error.txt"


def _imports(source: bytes, package: str | None) -> Iterator[str]:
    """Every name that a module's import statements may stand for."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            home = resolve_name("." * node.level + (node.module or ""), package)
            yield from (home, *(f"{home}.{alias.name}" for alias in node.names))


@cache
def _source_hash(module: str) -> str:
    """Of a module, and of all that it imports from its own package or from zoo's modules."""
    sources: dict[str, bytes] = {}
    pending, package = [module], module.partition(".")[0]
    for name in pending:
        if name not in sources and f"{name}.".startswith((f"{package}.", "zoo.")) and name != "zoo":
            sources[name] = b""
            with suppress(ImportError, ValueError):  # not every imported name is a module
                if (spec := find_spec(name)) and spec.origin and spec.origin.endswith(".py"):
                    sources[name] = Path(spec.origin).read_bytes()
                    pending += _imports(sources[name], spec.parent)
    return sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()


def code_hash(config: Config, catalog: Catalog) -> str:
    parts = [catalog.load(kind, name) for kind, name in config.model.components]
    hashes = sorted({_source_hash(part.__module__) for part in parts})
    return sha256(json.dumps([version("fusion-zoo"), hashes]).encode()).hexdigest()


def _description(experiment: Experiment) -> list[Any]:
    """What a run's files say of its data, beyond the values that it trains and is scored on."""
    dataset, target = experiment.dataset, experiment.target
    labels = [dataset.labels_for(target, rows) for rows in experiment.rows.values()]
    by_row = [dataset.ids, dataset.groups, dataset.digests, experiment.split]
    by_row += [column for columns in labels for column in columns.values()]
    return [
        Path(experiment.config.data.source or "").name,
        [dataset.layout, dataset.whole.aligned, dataset.readings, repr(target)],
        [
            [m.kind, m.width, m.columns, m.padding, m.non_finite]
            for m in dataset.modalities.values()
        ],
        [None if column is None else column.tolist() for column in by_row],
    ]


@dataclass(frozen=True)
class PruningRule:
    """A trial is pruned at the first epoch by which it has not reached that epoch's height."""

    monitor: str
    sign: int
    heights: Sequence[float | None]

    def climb(self, history: Sequence[Record]) -> list[float]:
        """The best signed validation score up to each epoch."""
        best: list[float] = []
        for record in history:
            value = record["valid"][self.monitor]
            best.append(max([-float("inf") if value is None else self.sign * value, *best[-1:]]))
        return best

    def stops_at(self, history: Sequence[Record]) -> int | None:
        reached = enumerate(zip(self.climb(history), self.heights, strict=False), 1)
        return next(
            (n for n, (best, height) in reached if height is not None and best < height), None
        )


@dataclass(frozen=True)
class Outcome:
    """`status` is `done`, `pruned` or `failed`."""

    status: str
    history: Sequence[Record] = ()
    metrics: dict[str, Any] = field(default_factory=dict)
    provenance: dict[str, Any] = field(default_factory=dict)
    error: str = ""
    shared_gpu: bool = False


@dataclass(frozen=True, eq=False)
class PlannedRun:
    """An experiment without its data, which travels to a worker only once. `data` names that."""

    config: Config
    target: Target
    split: Array
    data: str
    code: str
    folder: Path
    pruning: PruningRule | None = None

    @classmethod
    def of(
        cls, experiment: Experiment, data: str, runs: Path, pruning: PruningRule | None = None
    ) -> "PlannedRun":
        config, code = experiment.config, code_hash(experiment.config, experiment.catalog)
        settings = config.model_dump(mode="json", exclude={"train": {"device"}, "data": {"source"}})
        facts = [settings, experiment.data_hash, _description(experiment), code]
        key = sha256(json.dumps(facts, sort_keys=True, default=str).encode())
        folder = runs / f"{files.safe_name(config.model.fusion['name'])}-{key.hexdigest()[:16]}"
        return cls(config, experiment.target, experiment.split, data, code, folder, pruning)

    def on(self, device: str) -> "PlannedRun":
        train = self.config.train.model_copy(update={"device": device})
        return replace(self, config=self.config.model_copy(update={"train": train}))

    def outcome(self) -> Outcome | None:
        """What its folder holds, if that is whole. A failure is not kept, and so is tried again."""
        folder, whole = RunFolder(self.folder), receipt.verified(self.folder)
        history: list[Record] = []
        with suppress(OSError, ZooError):
            history = folder.read(files.HISTORY if whole else _PRUNED)
        if self.pruning and (epochs := self.pruning.stops_at(history)):
            return Outcome("pruned", history[:epochs])
        if not whole:
            return None
        metrics, provenance = folder.read(files.METRICS), folder.read(files.PROVENANCE)
        return Outcome("done", history, metrics, provenance, shared_gpu=whole.shared_gpu)

    def follow_the_data(self) -> None:
        """Tell a finished run where its data is now, since a move need not cost the run."""
        source, path = self.config.data.source, self.folder / files.CONFIG
        if (config := read_yaml(path))["data"]["source"] != source:
            config["data"]["source"] = source
            with receipt.lock_of(self.folder):
                if whole := receipt.verified(self.folder):
                    write_text(path, dump_yaml(config))
                    receipt.issue(self.folder, whole.shared_gpu)


class _Pruned(Exception):
    pass


def _train(task: PlannedRun, experiment: Experiment, may_start_again: bool) -> Job[None]:
    def prune(trainer: Trainer) -> None:
        if task.pruning and task.pruning.stops_at(trainer.history):
            write_json(task.folder / _PRUNED, trainer.history)
            raise _Pruned

    trainer = make_trainer(experiment)
    try:
        yield from execute(experiment, trainer, RunFolder(task.folder), True, on_epoch=prune)
        return
    except ZooError as error:
        if isinstance(error, Busy) or trainer.busy_seconds or not may_start_again:
            raise
    finally:
        trainer.leave_world()
    del trainer
    receipt.set_aside(task.folder)  # what an interrupted run left cannot be resumed
    yield from _train(task, experiment, may_start_again=False)


def _attempt(task: PlannedRun, dataset: Dataset, catalog: Catalog, in_company: bool) -> Job[None]:
    if code_hash(task.config, catalog) != task.code:
        raise ZooError(
            "This worker has other code for the model. Install the same versions everywhere."
        )
    inputs = dataset.with_inputs(task.config.data.modalities)
    experiment = Experiment(task.config, inputs, task.target, task.split, catalog)
    shared_gpu = in_company and named_device(task.config.train.device).type != "cpu"
    while not task.outcome():
        try:
            with receipt.lock_of(task.folder).acquire(blocking=False):
                receipt.set_aside_if_spoilt(task.folder)
                if not RunFolder(task.folder).finished:
                    (task.folder / _ERROR).unlink(missing_ok=True)
                    yield from _train(task, experiment, any(task.folder.glob("[!.]*")))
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
            yield from _attempt(task, datasets[task.data], catalog, len(tasks) > 1)
        except Exception as error:
            write_text(task.folder / _ERROR, traceback.format_exc())
            return number, str(error) if isinstance(error, ZooError) else repr(error)
        return number, ""

    return interleave((guarded(*item) for item in enumerate(tasks)), len(tasks))
