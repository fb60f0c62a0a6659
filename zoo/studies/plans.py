"""One planned run of a study, and what came of it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from zoo.config import Config
from zoo.errors import ZooError
from zoo.io.arrays import Array
from zoo.io.files import write_text
from zoo.io.yamlio import dump_yaml, read_yaml
from zoo.model.experiment import Experiment
from zoo.plugins.prototypes import Prototype
from zoo.studies import receipt
from zoo.studies.deadline import Deadline
from zoo.studies.identity import code_hash, run_name
from zoo.tasks import Target
from zoo.training import folder as files
from zoo.training.folder import RunFolder
from zoo.training.loop import Record

PRUNED = "pruned.json"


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
    prototypes: Sequence[Prototype] = ()
    deadline: Deadline | None = None

    @classmethod
    def of(
        cls, experiment: Experiment, data: str, runs: Path, pruning: PruningRule | None = None
    ) -> "PlannedRun":
        config, code = experiment.config, code_hash(experiment.config, experiment.catalog)
        used = [
            *config.components,
            *(("logger", name) for name in config.train.log),
            ("dataset", config.data.reader),
        ]
        prototypes = [own for key, own in experiment.catalog.prototypes.items() if key in used]
        folder = runs / run_name(experiment, code)
        return cls(
            config, experiment.target, experiment.split, data, code, folder, pruning, prototypes
        )

    def on(self, device: str) -> "PlannedRun":
        train = self.config.train.model_copy(update={"device": device})
        return replace(self, config=self.config.model_copy(update={"train": train}))

    def outcome(self) -> Outcome | None:
        """What its folder holds, if that is whole. A failure is not kept, and so is tried again."""
        folder, whole = RunFolder(self.folder), receipt.verified(self.folder)
        history: list[Record] = []
        with suppress(OSError, ZooError):
            history = folder.read(files.HISTORY if whole else PRUNED)
        if self.pruning and (epochs := self.pruning.stops_at(history)):
            return Outcome("pruned", history[:epochs])
        if not whole:
            return None
        metrics, provenance = folder.read(files.METRICS), folder.read(files.PROVENANCE)
        return Outcome("done", history, metrics, provenance, shared_gpu=whole.shared_gpu)

    def follow_the_data(self) -> None:
        """Tell a finished run where its data is now, since a move need not cost the run."""
        source, path = self.config.data.source, self.folder / files.CONFIG
        if f"\n  {dump_yaml({'source': source})}".encode() in path.read_bytes():
            return  # as it nearly always is, and parsing is slow
        if (config := read_yaml(path))["data"]["source"] != source:
            config["data"]["source"] = source
            with receipt.lock_of(self.folder):
                if whole := receipt.verified(self.folder):
                    write_text(path, dump_yaml(config))
                    receipt.issue(self.folder, whole.shared_gpu)
