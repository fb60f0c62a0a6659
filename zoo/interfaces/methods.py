"""Training methods."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor

from zoo.interfaces.fusions import Fusion, Wiring
from zoo.interfaces.parts import Head, Part, Step
from zoo.interfaces.streams import Streams


@dataclass(frozen=True, eq=False)
class Setup(Wiring):
    """The model that a method trains, and its training labels, on the model's device."""

    fusion: Fusion
    head: Head

    labels: Tensor
    """Of all N training rows, in the order of `Step.rows`."""

    modality_labels: Mapping[str, Tensor]
    """The same, for each modality that the data labels by itself, as in `sentiment_audio`."""

    epochs: int
    """The most that the run may take."""


class Method(Part):
    """A way of training that composes with any fusion. Built as `Method(setup, **options)`.

    Its parameters are trained with the model's. They and its buffers are kept for resuming, but
    are no part of the saved model. It adds to the loss through `losses`.
    """

    plugin_kind = "method"
    capturable = False

    tasks: ClassVar[tuple[str, ...]] = ("regression", "classification", "multilabel", "joint")
    """The tasks that it suits. `joint` is several at once."""

    min_modalities: ClassVar[int] = 1

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup = setup

    def before_epoch(self, epoch: int, steps: Iterator[Step]) -> None:
        """`steps` lazily passes over the training rows once, in shuffled batches, in evaluation
        mode and without gradients for the model."""

    def augment(self, inputs: Streams) -> Streams:
        """A training batch as the encoders are about to get it → other values of the same
        shapes, and lengths that are no greater."""
        return inputs

    def after_backward(self) -> None:
        """The gradients of an update are whole, and not yet clipped."""

    def after_step(self) -> None:
        """The weights have just been updated."""
