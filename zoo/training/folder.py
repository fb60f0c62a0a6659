"""The files of a run, and the rules that keep earlier results safe."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from torch import Tensor

from zoo import checkpoint, container
from zoo.config import Config
from zoo.errors import ZooError, listing
from zoo.files import atomic, fresh, numbered, write_json, write_text
from zoo.model import Model
from zoo.training.card import model_card
from zoo.training.loop import Record, Trainer
from zoo.yamlio import parse_yaml, read_yaml

FORMAT_VERSION = 1
RUNS = Path("runs")

CONFIG, METRICS, PROVENANCE = "config.yaml", "metrics.json", "provenance.json"
HISTORY, PREDICTIONS, SPLIT = "history.json", "predictions.csv", "split.csv"
CARD = "MODEL_CARD.md"
_STATE, _LOCK = "resume.safetensors", ".lock"
_FILES = (
    METRICS,
    checkpoint.FILE_NAME,
    PREDICTIONS,
    HISTORY,
    SPLIT,
    CARD,
    _STATE,
    PROVENANCE,
    CONFIG,
)
# These may differ on resuming: the data is recognised by its hash, wherever it has moved.
_MOVABLE = ("train.device", "data.source")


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


class RunFolder:
    """`config.yaml` is written first and `metrics.json` last, which marks the run as finished."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def automatic(cls, config: Config, resume: bool) -> "RunFolder":
        """A new folder under `runs`, or when resuming the latest one with this config."""
        data = Path(config.data.source or "data").stem
        path = RUNS / safe_name(f"{config.model.fusion['name']}-{data}")
        earlier = map(cls, takewhile(Path.exists, numbered(path)) if resume else ())
        same = [folder for folder in earlier if folder.started and not folder.differences(config)]
        return same[-1] if same else cls(fresh(path))

    @property
    def started(self) -> bool:
        return (self.path / CONFIG).exists()

    @property
    def finished(self) -> bool:
        return (self.path / METRICS).exists()

    def read(self, name: str) -> Any:
        with container.reading(self.path / name, "run file"):
            return json.loads((self.path / name).read_bytes())

    def differences(self, config: Config) -> list[str]:
        before = _flatten(read_yaml(self.path / CONFIG))
        now = _flatten(parse_yaml(checkpoint.config_text(config), CONFIG))
        changed = [key for key in before | now if before.get(key) != now.get(key)]
        return [f"{k} was {before.get(k)}, now {now.get(k)}" for k in changed if k not in _MOVABLE]

    def check_free(self, resume: bool, force: bool) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise ZooError(f"{self.path} is a file. Give a folder for the run.")
        if force or (resume and self.started):
            return
        # A run killed as it began has left at most its provenance.
        if {file.name for file in self.path.glob("[!.]*")} - ({PROVENANCE} if resume else set()):
            carry_on = "continue it with --resume, " if self.started and not self.finished else ""
            raise ZooError(
                f"{self.path} is not empty. Choose another folder with -o, {carry_on}"
                "or replace the run in it with --force."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout as error:
            raise Busy(f"Another run is writing to {self.path}. Wait, or use -o.") from error
        with lock:
            for leftover in self.path.glob(".*.partial"):
                leftover.unlink()
            yield

    def begin(self, config: Config, provenance: Mapping[str, Any]) -> None:
        for name in _FILES:
            (self.path / name).unlink(missing_ok=True)
        write_json(self.path / PROVENANCE, {"format_version": FORMAT_VERSION, **provenance})
        write_text(self.path / CONFIG, checkpoint.config_text(config))

    def check_same(self, config: Config, data_hash: str) -> None:
        if changes := self.differences(config):
            raise ZooError(
                f"Cannot resume {self.path} with another config: {listing(changes, 5)}. "
                f"Run `zoo train --resume -o {self.path}` alone, or choose another folder."
            )
        if self.read(PROVENANCE).get("data_hash") != data_hash:
            raise ZooError(f"Cannot resume {self.path}: the data has changed since the run began.")

    def save_state(self, trainer: Trainer) -> None:
        arrays = checkpoint.to_arrays(trainer.state())
        container.write(self.path / _STATE, "training state", arrays, {"history": trainer.history})

    def load_state(self) -> tuple[dict[str, Tensor], list[Record]] | None:
        if not (path := self.path / _STATE).exists():
            return None
        history = container.read_facts(path, "training state")["history"]
        return checkpoint.to_tensors(container.map_arrays(path)), history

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
        write_text(self.path / CARD, model_card(model, metrics, provenance))
        write_json(self.path / METRICS, metrics)
        (self.path / _STATE).unlink()
