"""What all parts of a model share, and the head, which a training step holds."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from torch import Tensor, nn

from zoo.interfaces.streams import Streams
from zoo.io.arrays import Array
from zoo.metrics import MINIMISED, Scores, Task
from zoo.tasks import Target


@dataclass(frozen=True, eq=False)
class Step:
    """One forward pass over B training samples."""

    labels: Tensor
    """Class numbers [B], or else floats [B, K]."""

    rows: Tensor
    """[B]: each sample's number among the training rows, which is the same in every epoch."""

    epoch: int
    """Counted from 0."""

    inputs: Streams
    """What the encoders got: standardised features, or token ids."""

    encoded: Streams
    """What the encoders gave."""

    fused: Tensor
    """[B, the fusion's `out_width`], before any context."""

    outputs: Tensor
    """What the head gave."""

    pool: Callable[[Streams], dict[str, Tensor]]

    head: "Head"
    """The model's own, for a loss on other features than `fused`."""

    @cached_property
    def vectors(self) -> dict[str, Tensor]:
        """[B, D_m] each: `encoded`, pooled as for a fusion of vectors, and zero where absent."""
        return self.pool(self.encoded)


class Part(nn.Module, ABC):
    plugin_kind: ClassVar[str]

    if_too_large: ClassVar[str] = "Lower its widths."
    """Advice for the message that refuses a model too large for memory."""

    capturable: ClassVar[bool] = True
    """False for a part that no CUDA graph can hold, so that its runs are eager without a word."""

    distributable: ClassVar[bool] = True
    """False for a part that goes wrong if each process sees only a share of every batch."""

    mixed_precision: ClassVar[bool] = False
    """True for an encoder or fusion whose `forward` may train under bfloat16 autocast."""

    def losses(self, step: Step) -> dict[str, Tensor]:
        """Named scalars, already weighted, to add to the head's loss. Each is in the history."""
        loss = self.auxiliary_loss()
        return {} if loss is None else {"auxiliary": loss}

    def auxiliary_loss(self) -> Tensor | None:
        """The short form of `losses`, for one scalar from the latest `forward`."""
        return None

    def learning_rates(self) -> dict[nn.Module, float]:
        """Peak rates that replace `train.lr` for itself or some of its modules."""
        return {}

    def assets(self) -> dict[str, str]:
        """Texts to keep in the checkpoint, such as a tokenizer. If there are any, loading passes
        them to the constructor as one more positional argument."""
        return {}

    def before_training(self) -> None:
        """Called once it has its starting weights, unless it is frozen or only loaded to predict.
        It may add modules that only training needs, if `saved_state` folds them away."""

    def saved_state(self) -> dict[str, Tensor]:
        """What the checkpoint keeps: a `state_dict` that both it and a newly built one can load."""
        return self.state_dict()


class Head(Part):
    """Built as `Head(width, target, **options)`.

    Labels are class numbers [B] for classification, and otherwise floats [B, K].
    """

    plugin_kind = "head"

    task: ClassVar[Task]

    monitor: ClassVar[str] = "loss"
    """The validation score that selects the checkpoint, unless `train.monitor` is set."""

    minimised: ClassVar[tuple[str, ...]] = MINIMISED
    """The scores for which lower is better."""

    def __init__(self, width: int, target: Target) -> None:
        super().__init__()
        self.target = target

    @classmethod
    def sign(cls, metric: str) -> int:
        """1 if a higher value of the score is better, and else -1."""
        return -1 if metric.partition(".")[0] in cls.minimised else 1

    @abstractmethod
    def forward(self, features: Tensor) -> Tensor:
        """[B, width] → outputs [B, ...]"""

    @abstractmethod
    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The mean over the batch, as a scalar."""

    def terms(self, outputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """`loss`, in the parts that the history shows."""
        return {"head": self.loss(outputs, labels)}

    def predict(self, outputs: Tensor) -> Tensor:
        """outputs → values or probabilities [B, target.outputs]. By default, from logits."""
        predictions: Tensor = self.target.activate(outputs)
        return predictions

    def prepare(self, labels: Tensor) -> None:
        """Set buffers from the training split's labels, once, before training."""

    def metrics(self, predictions: Array, labels: Array) -> Scores:
        """Score a whole split."""
        return self.target.score(labels, predictions)
