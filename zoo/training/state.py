"""The file from which an interrupted run goes on."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field, TypeAdapter
from torch import Tensor

from zoo.errors import ZooError
from zoo.io import container
from zoo.model import checkpoint
from zoo.training.loop import Record, Trainer

KIND = "training state"
_MOMENTS = ({"step", "exp_avg", "exp_avg_sq"}, {"step", "square_avg"}, {"momentum_buffer"})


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


def _require_fit(trainer: Trainer) -> None:
    """A fused optimiser trusts the shapes of its moments, and would write outside a short one."""
    for weight, moments in trainer.optimiser.inner.state.items():
        shapes = {key: () if key == "step" else weight.shape for key in moments}
        if moments.keys() not in _MOMENTS or any(moments[k].shape != s for k, s in shapes.items()):
            raise ValueError("the optimiser's state does not fit the model")
    best, own = trainer.best_weights, trainer.model.state_dict()
    if {k: v.shape for k, v in best.items()} != {k: v.shape for k, v in own.items()}:
        raise ValueError("the best weights do not fit the model")


@dataclass(frozen=True)
class State:
    path: Path
    tensors: dict[str, Tensor]
    history: list[Record]

    def restore(self, trainer: Trainer) -> None:
        with _trusting(self.path):
            trainer.restore(self.tensors, self.history)
            _require_fit(trainer)
            trainer.rank(trainer.best["valid"])


def write_state(path: Path, trainer: Trainer) -> None:
    arrays, history = checkpoint.to_arrays(trainer.state()), trainer.history
    facts = {"history": history, "checksum": container.checksum(arrays, history)}
    container.write(path, KIND, arrays, facts)


def read_state(path: Path) -> State:
    with _trusting(path):
        facts, arrays = container.read_facts(path, KIND), container.map_arrays(path)
        history = facts["history"]
        unchecked = facts["format_version"] == 1 and "checksum" not in facts
        if not unchecked and facts["checksum"] != container.checksum(arrays, history):
            raise ValueError("it does not match its checksum")
        if TypeAdapter(list[_Epoch]).validate_python(history)[0].stale:
            raise ValueError("its history has no best epoch")
        return State(path, checkpoint.to_tensors(arrays), history)
