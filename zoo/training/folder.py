"""The files of a run, and the rules that keep earlier results safe."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from zoo.config import Config, as_in_format_1
from zoo.data.sources import DataSource, data_options, keys_and_content
from zoo.errors import ZooError, listing
from zoo.io import container
from zoo.io.files import (
    PathLike,
    atomic,
    data_paths,
    fresh,
    numbered,
    require_writable,
    spare_foreign,
    spare_inputs,
    sweep,
    write_json,
    write_text,
)
from zoo.io.yamlio import parse_yaml, read_yaml
from zoo.model import checkpoint
from zoo.model.composed import Model
from zoo.model.parts import fill_choice, fill_chosen
from zoo.options import fill_options, validate
from zoo.plugins.catalog import Catalog, default_catalog
from zoo.training.card import model_card
from zoo.training.loop import Trainer
from zoo.training.state import State, read_state, write_state

FORMAT_VERSION = container.VERSIONS["run folder"]
RUNS = Path("runs")

CONFIG, METRICS, PROVENANCE = "config.yaml", "metrics.json", container.PROVENANCE
HISTORY, PREDICTIONS, SPLIT = "history.json", "predictions.csv", "split.csv"
CARD = "MODEL_CARD.md"
_STATE, _LOCK, _SUCCESSOR = "resume.safetensors", ".lock", ".successor"
# In the order in which a successor's files move in.
_FILES = (
    PROVENANCE,
    CONFIG,
    _STATE,
    checkpoint.FILE_NAME,
    checkpoint.FROZEN,
    checkpoint.TRAINED,
    PREDICTIONS,
    HISTORY,
    SPLIT,
    CARD,
    METRICS,
)
# These may differ on resuming: the data is recognised by its hash, wherever it has moved.
_MOVABLE = ("train.device", "train.graphs", "train.init", "data.source")


class Busy(ZooError):
    """Another process holds the folder."""


def safe_name(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name)[:100]


def _flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in config.items():
        flat |= (
            _flatten(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else {f"{prefix}{key}": value}
        )
    return flat


def _completed(config: Config, catalog: Catalog) -> dict[str, Any]:
    """Dotted keys, with defaults for the options that components have gained since it was saved."""
    filled = config.model_dump()
    methods = fill_chosen("method", config.train.methods, "train.methods", catalog)
    filled["train"] |= {
        "methods": {name: own | {"used": True} for name, own in methods.items()},
        "log": {},
    }
    model, reader = filled["model"], config.data.reader
    for name, choice in model["encoders"].items():
        model["encoders"][name] = fill_choice("encoder", choice, f"model.encoders.{name}", catalog)
    model["fusion"] = fill_choice("fusion", model["fusion"], "model.fusion", catalog)
    model["head"] = model["head"] and fill_choice("head", model["head"], "model.head", catalog)
    for name, choice in model["heads"].items():
        model["heads"][name] = fill_choice("head", choice, f"model.heads.{name}", catalog)
    if reader and reader in catalog.names("dataset"):
        options = config.data.reader_options
        filled["data"] |= fill_options(catalog.load("dataset", reader), options, "data")
    return _flatten(parse_yaml(checkpoint.config_text(validate(Config, filled)), CONFIG))


def files_read(
    saved: PathLike | Model,
    data: DataSource | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> list[Path]:
    """The inputs of a command that takes a saved model. Of a run folder, all the run's files."""
    paths = data_paths(keys_and_content(data)[0] | data_options(overrides))
    if isinstance(saved, Model):
        return paths + data_paths(saved.config.data.model_dump())
    path = Path(saved).expanduser()
    return paths + (RunFolder(path).files if path.is_dir() else [path])


class RunFolder:
    """`config.yaml` is written as a run begins and `metrics.json` last, which marks it finished.

    A run that replaces another grows in the hidden `successor` folder, and moves in once whole.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def automatic(cls, config: Config, resume: bool, catalog: Catalog | None = None) -> "RunFolder":
        """A new folder under `runs`, or when resuming the latest one with this config."""
        data = Path(config.data.source or "data").stem
        path = RUNS / safe_name(f"{config.model.fusion['name']}-{data}")
        earlier = map(cls, takewhile(Path.exists, numbered(path)) if resume else ())
        same = [f for f in earlier if any(r.has(config, catalog) for r in (f, f.successor))]
        return same[-1] if same else cls(fresh(path))

    @property
    def files(self) -> list[Path]:
        return [self.path / name for name in _FILES]

    @property
    def successor(self) -> "RunFolder":
        return RunFolder(self.path / _SUCCESSOR)

    @property
    def latest(self) -> "RunFolder":
        """The run that began last, which a bare `--resume` continues."""
        return self.successor if self.successor.started else self

    @property
    def version(self) -> int | None:
        """Its format, or None before a run has begun. An unknown format is refused."""
        return container.run_version(self.path)

    @property
    def started(self) -> bool:
        return (self.path / CONFIG).exists()

    @property
    def finished(self) -> bool:
        return (self.path / METRICS).exists()

    def read(self, name: str) -> Any:
        container.run_version(self.path)
        with container.reading(self.path / name, "run file"):
            return json.loads((self.path / name).read_bytes())

    def config(self) -> Config:
        config = validate(Config, read_yaml(self.path / CONFIG))
        return as_in_format_1(config) if self.version == 1 else config

    def differences(self, config: Config, catalog: Catalog | None = None) -> list[str]:
        catalog = catalog or default_catalog()
        before, now = _completed(self.config(), catalog), _completed(config, catalog)
        changed = [key for key in before | now if before.get(key) != now.get(key)]
        return [f"{k} was {before.get(k)}, now {now.get(k)}" for k in changed if k not in _MOVABLE]

    def has(self, config: Config, catalog: Catalog | None) -> bool:
        with suppress(ZooError):
            return self.started and not self.differences(config, catalog)
        return False

    def check_free(self, resume: bool, force: bool, inputs: Iterable[Path] = ()) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise ZooError(f"{self.path} is a file. Give a folder for the run.")
        require_writable(self.path)
        spare_inputs(() if resume else self.files, inputs)
        spare_foreign([self.path / PROVENANCE])
        going_on = self.version and resume and self.latest.started
        if going_on and self.latest.finished:
            return
        spare_foreign(path for path in self.files if not (going_on and path.name == CONFIG))
        if force or (resume and self.latest.started):
            return
        # A run killed as it began has left at most its provenance.
        if {file.name for file in self.path.glob("[!.]*")} - ({PROVENANCE} if resume else set()):
            unfinished = self.latest.started and not self.latest.finished
            carry_on = "continue it with --resume, " if unfinished else ""
            raise ZooError(
                f"{self.path} is not empty. Choose another folder with -o, {carry_on}"
                "or replace the run in it with --force."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder, and complete whatever a killed process was doing in it."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout as error:
            raise Busy(f"Another run is writing to {self.path}. Wait, or use -o.") from error
        with lock:
            sweep(self.path)
            self._settle()
            try:
                yield
            except Exception:
                if not (self.successor.finished or (self.successor.path / _STATE).exists()):
                    self._drop_successor()  # it has no epoch to continue from
                raise
            self._settle()

    def _drop_successor(self) -> None:
        (self.successor.path / CONFIG).unlink(missing_ok=True)
        shutil.rmtree(self.successor.path, ignore_errors=True)

    def _settle(self) -> None:
        """Move a finished successor in. Cut short at any point, it can simply be done again."""
        if self.successor.finished:
            spare_foreign(self.files)
            whole = (self.successor.path / checkpoint.FILE_NAME).exists()
            for name in (METRICS, _STATE, *(checkpoint.TRAINED, checkpoint.FROZEN) * whole):
                (self.path / name).unlink(missing_ok=True)
            for path in filter(Path.exists, self.successor.files):
                path.replace(self.path / path.name)
        if not self.successor.started:
            self._drop_successor()
        if self.finished and self.version:
            (self.path / _STATE).unlink(missing_ok=True)

    def begin(self, config: Config, provenance: Mapping[str, Any]) -> "RunFolder":
        """Start a run, and return where it grows: here, unless that would disturb an older one."""
        self._drop_successor()
        taken = any(path.exists() for path in self.files if path.name != PROVENANCE)
        run = self.successor if taken else self
        write_json(run.path / PROVENANCE, {"format_version": FORMAT_VERSION, **provenance})
        write_text(run.path / CONFIG, checkpoint.config_text(config))
        return run

    def resumable(self, config: Config, data_hash: str, catalog: Catalog) -> "RunFolder":
        """The run, here or in `successor`, that began with this config and this data."""
        runs = [run for run in (self.successor, self) if run.version and run.has(config, catalog)]
        if not self.latest.version:
            raise ZooError(f"Cannot resume {self.path}: it has no {PROVENANCE}, so it is no run.")
        if not runs:
            changes = listing(self.latest.differences(config, catalog), 5)
            raise ZooError(
                f"Cannot resume {self.path} with another config: {changes}. "
                f"Run `zoo train --resume -o {self.path}` alone, or choose another folder."
            )
        for run in runs:
            if run.read(PROVENANCE).get("data_hash") == data_hash:
                return run
        raise ZooError(f"Cannot resume {self.path}: the data has changed since the run began.")

    def save_state(self, trainer: Trainer) -> None:
        write_state(self.path / _STATE, trainer)

    def load_state(self) -> State | None:
        return read_state(path) if (path := self.path / _STATE).exists() else None

    def receive(self, contents: Mapping[str, bytes]) -> None:
        """Take in the files of this run as another machine has written them."""
        with suppress(Busy), self.locked():
            if self.finished:
                return
            for name in sorted(contents, key=lambda name: name == METRICS):
                with atomic(self.path / Path(name).name) as scratch:
                    scratch.write_bytes(contents[name])

    def finish(self, model: Model, metrics: Mapping[str, Any], facts: Mapping[str, Any]) -> None:
        provenance = self.read(PROVENANCE) | dict(facts)
        write_json(self.path / PROVENANCE, provenance)
        saved = checkpoint.file_in(self.path).name
        write_text(self.path / CARD, model_card(model, metrics, provenance, saved))
        write_json(self.path / METRICS, metrics)
        (self.path / _STATE).unlink(missing_ok=True)
