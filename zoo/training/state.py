"""The file from which an interrupted run goes on. Of the fixed weights, which are the same
whenever the model is built, it holds only a checksum."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import BaseModel, Field, TypeAdapter
from torch import Tensor

from zoo.errors import ZooError
from zoo.io import container
from zoo.model.weights import as_arrays, on_host, read_tensors, write_tensors
from zoo.training.fixed import fixed_checksum, fixed_weights
from zoo.training.loop import Record, Trainer

KIND = "training state"


class _Epoch(BaseModel, strict=True, allow_inf_nan=False):
    epoch: int
    train_loss: float
    lr: float
    stale: int = Field(ge=0)
    seconds: float = Field(gt=0)
    valid: dict[str, float | None]


@contextmanager
def _trusting(path: Path) -> Iterator[None]:
    try:
        with container.reading(path, KIND):
            yield
    except (ZooError, RuntimeError) as error:
        cause = " ".join(str(error.__cause__ or error).split())
        raise ZooError(
            f"Cannot resume from {path}, which is damaged ({cause:.200}). "
            "Delete it, and the run starts again from its first epoch."
        ) from error


def _fixed_checksum(trainer: Trainer) -> Tensor:
    digest = bytes.fromhex(fixed_checksum(trainer.model, trainer.optimiser))
    return torch.tensor(list(digest), dtype=torch.uint8)


def tensors_of(trainer: Trainer) -> dict[str, Tensor]:
    """With its history, all that is needed to go on from here."""
    best_is_current = trainer.history[-1]["stale"] == 0 and not trainer.settings.average
    fixed, best = fixed_weights(trainer.model, trainer.optimiser), trainer.best_weights
    sections = {
        "model": {k: v for k, v in trainer.model.state_dict().items() if k not in fixed},
        "best": {} if best_is_current else {k: v for k, v in best.items() if k not in fixed},
        "fixed": {"sha256": _fixed_checksum(trainer)} if fixed else {},
        "methods": trainer.objective.methods.state_dict(),
        "optimiser": trainer.optimiser.state(),
    }
    return {f"{name}/{k}": v for name, tensors in sections.items() for k, v in tensors.items()}


def _require_fit(trainer: Trainer) -> None:
    best, own = trainer.best_weights, trainer.model.state_dict()
    if {k: v.shape for k, v in best.items()} != {k: v.shape for k, v in own.items()}:
        raise ValueError("the best weights do not fit the model")


@dataclass(frozen=True)
class State:
    path: Path
    tensors: dict[str, Tensor]
    history: list[Record]

    def _section(self, name: str) -> dict[str, Tensor]:
        return {k.partition("/")[2]: v for k, v in self.tensors.items() if k.startswith(f"{name}/")}

    def _fixed(self, trainer: Trainer) -> dict[str, Tensor]:
        """The weights that it has left out. A state of format 1 holds them all."""
        if (saved := self._section("fixed").get("sha256")) is None:
            return {}
        if saved.tolist() != _fixed_checksum(trainer).tolist():
            raise ZooError(
                f"Cannot resume from {self.path}: the frozen weights are not those that the run "
                "began with. Restore the pretrained model as it was, or delete that file, and "
                "the run starts again from its first epoch."
            )
        return fixed_weights(trainer.model, trainer.optimiser)

    def restore(self, trainer: Trainer) -> None:
        fixed = self._fixed(trainer)
        with _trusting(self.path):
            weights = fixed | self._section("model")
            trainer.model.load_state_dict(weights)
            trainer.objective.methods.load_state_dict(self._section("methods"))
            trainer.optimiser.restore(self._section("optimiser"))
            # A state of format 1 lacks the buffers that have been added since.
            added = {
                k: v.clone() for k, v in trainer.model.state_dict().items() if k not in weights
            }
            trainer.best_weights = added | fixed | (self._section("best") or weights)
            trainer.history = self.history
            _require_fit(trainer)
            trainer.rank(trainer.best["valid"])


def write_state(path: Path, trainer: Trainer) -> None:
    tensors, history = on_host(tensors_of(trainer)), trainer.history
    facts = {"history": history, "checksum": container.checksum(as_arrays(tensors), history)}
    write_tensors(path, KIND, tensors, facts)


def read_state(path: Path) -> State:
    with _trusting(path):
        facts, tensors = container.read_facts(path, KIND), read_tensors(path)
        history = facts["history"]
        unchecked = facts["format_version"] == 1 and "checksum" not in facts
        if not unchecked and facts["checksum"] != container.checksum(as_arrays(tensors), history):
            raise ValueError("it does not match its checksum")
        if TypeAdapter(list[_Epoch]).validate_python(history)[0].stale:
            raise ValueError("its history has no best epoch")
        return State(path, tensors, history)
