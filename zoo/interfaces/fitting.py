"""Fusions that are fitted in one go."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from zoo.interfaces.fusions import Fusion, Wiring
from zoo.interfaces.streams import Streams
from zoo.io.arrays import Array
from zoo.tasks import Target


class Labels(NamedTuple):
    """`known` [N] marks a split's rows that have a task's label, and `values` holds theirs: class
    numbers [n], or else floats [n, K]. A validation class may lie beyond the target's."""

    known: Array
    values: Array


@dataclass(frozen=True, eq=False)
class Problem:
    """One task to fit."""

    target: Target
    train: Labels
    valid: Labels

    error: Callable[[Array], tuple[float, float]]
    """Outputs [all validation rows, target.outputs] → the run's monitor, signed so that lower is
    better, and the loss to break ties."""


@dataclass(frozen=True, eq=False)
class Fitting:
    """Each call of `train` or `valid` lazily yields the fusion's inputs for that whole split, in
    the order of its labels. There is one problem for each of `Wiring.tasks`."""

    train: Callable[[], Iterator[Streams]]
    valid: Callable[[], Iterator[Streams]]
    problems: Sequence[Problem]
    seed: int


class FittedFusion(Fusion):
    """A fusion that is fitted in one go, in place of gradient descent. No other part is trained.

    `forward` gives the model's outputs: each task's values or logits, side by side. Before `fit`
    they need only be finite. All that it learns must be in its `state_dict`.
    """

    deterministic: ClassVar[bool] = False
    """Whether the seed changes nothing, so that a comparison fits it only once."""

    def connect(self, wiring: Wiring) -> None:
        self.out_width = wiring.target.outputs

    @abstractmethod
    def fit(self, fitting: Fitting) -> Mapping[str, Any]:
        """Called once, without gradients. Returns any settings that it has chosen, as plain
        values, for the run's history."""
