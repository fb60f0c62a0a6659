"""The interface of a task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from zoo.errors import ZooError
from zoo.io.arrays import Array
from zoo.metrics import COLUMNS, DEFINITIONS, MINIMISED, Column, Convention, Scores
from zoo.tasks.labels import Columns, has_label


@dataclass(frozen=True)
class Target(ABC):
    """The label columns `names`, read as a `task`. As with `pathlib.Path`, calling it gives the
    subclass for that task.

    `metrics` names a benchmark's `convention`. If a class is rare, `shares` holds each class's or
    label's share of the training rows, and an answer goes to the highest probability divided by
    its share to the power of `correction`. `offsets` are taken off numbers that float32 could not
    tell apart otherwise.
    """

    task: str
    names: tuple[str, ...]
    classes: tuple[str, ...] = ()
    metrics: str | None = None
    shares: tuple[float, ...] = ()
    correction: float = 0.0
    offsets: tuple[float, ...] = ()
    convention: Convention | None = field(default=None, compare=False, repr=False)

    by_task: ClassVar[dict[str, type["Target"]]] = {}
    usual_table: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, task: str | None = None) -> None:
        if task:
            Target.by_task[task] = cls

    def __new__(cls, task: str = "", *values: Any, **named: Any) -> Self:
        return super().__new__(cls.by_task.get(task, cls))  # type: ignore[return-value]

    @classmethod
    def of(cls, task: str, names: tuple[str, ...], **more: Any) -> "Target":
        return cls.by_task[task](task, names, **more)

    def facts(self) -> dict[str, Any]:
        """As plain values, for a file."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "convention"}

    @property
    def outputs(self) -> int:
        return len(self.names)

    @property
    def typed(self) -> tuple[str, ...]:
        """The columns that are read as they were typed, and not as numbers."""
        return ()

    @property
    def definitions(self) -> dict[str, str]:
        return DEFINITIONS | dict(self.convention.definitions if self.convention else {})

    def renamed(self, names: tuple[str, ...]) -> Self:
        return replace(self, names=names)

    def could_learn(self, columns: Columns) -> bool:
        """Whether other labels are of a kind that suits this task."""
        try:
            own = {name: column[self.labelled(columns)] for name, column in columns.items()}
            self.fitted(own).encode(own)
        except ZooError:
            return False
        return True

    # Settled by the data

    def fitted(self, columns: Columns) -> Self:
        """With what the training and validation labels decide, such as the classes."""
        return self

    def with_shares(self, labels: Array) -> Self:
        """With the `shares` of encoded training labels, if a class is rare."""
        return self

    def with_best_correction(self, labels: Array, predictions: Array, metric: str | None) -> Self:
        """With the decision rule that suits validation, for `metric` if that depends on one."""
        return self

    @property
    def decision(self) -> Any:
        """The fitted part of the decision rule, as a plain value. None if nothing is fitted."""
        return self.correction if self.shares else None

    def deciding(self, decision: Any) -> Self:
        return replace(self, correction=decision or 0.0)

    def warnings(self, split: str, columns: Columns, trained: Array) -> list[str]:
        """On the labels of a split, given the encoded ones that it is `trained` on."""
        return []

    # From labels to numbers and back

    def labelled(self, columns: Columns) -> Array:
        """[N], true for the rows that can be trained on or scored."""
        return has_label(columns)

    @abstractmethod
    def encode(self, columns: Columns) -> Array:
        """Labelled rows → class numbers [N], or else float32 [N, K]"""

    def learnable(self, labels: Array) -> Array:
        """[N], true for the encoded labels that a loss can be taken of."""
        return np.ones(len(labels), dtype=bool)

    def activate(self, outputs: Any) -> Any:
        """A tensor of logits or values [B, K] → predictions"""
        return outputs

    def decode(self, predictions: Array) -> Array:
        """A head's predictions [N, K], in the labels' own units."""
        return predictions

    @abstractmethod
    def answers(self, scores: Array) -> Array:
        """Decoded predictions → class names, numbers or 0/1: [N], or [N, K] for several targets"""

    @abstractmethod
    def columns(self, scores: Array) -> dict[str, Array]:
        """Decoded predictions as columns of a table, with the answers first."""

    @abstractmethod
    def read_columns(self, columns: Columns) -> Array:
        """The head's predictions again, from those columns as text."""

    @abstractmethod
    def label_columns(self, columns: Columns) -> dict[str, Array]:
        """The labels as columns of the same table."""

    def shown(self, labels: Array) -> list[list[Any]]:
        """Encoded labels as plain values, for a page."""
        return list(self.decode(labels).astype(float).round(3).tolist())

    def named(self, prefix: str, values: Array) -> dict[str, Array]:
        """[N, K] → one column `prefix`, or for several targets `prefix_<target>` each."""
        return dict(zip(self.column_names(prefix), values.T, strict=True))

    def column_names(self, prefix: str) -> list[str]:
        return [f"{prefix}_{name}" for name in self.names] if self.names[1:] else [prefix]

    # Scores

    @abstractmethod
    def score(self, labels: Array, predictions: Array) -> Scores:
        """Of encoded labels and a head's predictions [N, K]."""

    @property
    @abstractmethod
    def main_metric(self) -> str:
        """A score that is a mean over samples, and so can be resampled and attributed."""

    @property
    def ranks_by(self) -> str:
        """The score that a comparison tests and ranks by, unless it is told another."""
        return (self.convention and self.convention.ranks_by) or self.main_metric

    @property
    def table(self) -> tuple[str, ...]:
        """The scores that a paper would show, in order."""
        own = self.convention
        if own and (own.table or own.headline):
            return own.table or tuple(dict.fromkeys((self.ranks_by, *own.headline)))
        return self.usual_table

    def column(self, metric: str) -> Column:
        """How a paper shows a score."""
        metric, _, name = metric.partition(".")
        known = COLUMNS | dict(self.convention.columns if self.convention else {})
        column = known.get(metric, Column(metric))
        return column._replace(variant=f"{column.variant} {name}".strip())

    def sign(self, metric: str) -> int:
        """1 if a higher value of the score is better, and else -1."""
        minimised = MINIMISED + (self.convention.minimised if self.convention else ())
        return -1 if metric.partition(".")[0] in minimised else 1

    def scorer(
        self, labels: Array, predictions: Array, metric: str
    ) -> Callable[[Array], float | None]:
        """What gives one score for any part [N] of these rows, as resampling needs it."""
        return lambda kept: self.score(labels[kept], predictions[kept]).get(metric)

    def each_task(
        self, labels: Array, predictions: Array
    ) -> Iterator[tuple["Target", Array, Array, Array]]:
        """Each single task, its labelled rows [N], and their labels and predictions."""
        yield self, np.ones(len(labels), dtype=bool), labels, predictions

    @abstractmethod
    def by_sample(self, labels: Array, predictions: Array, metric: str) -> Array:
        """[N], whose mean is `metric`: the `main_metric` of this target, or of one like it."""

    @abstractmethod
    def constant(self, labels: Array) -> Array:
        """[K]: the best prediction that knows only these training labels."""

    def strength(self, predictions: Array, full: Array) -> Array:
        """[N]: how far `predictions` go towards the answers that `full` gives."""
        return np.asarray(predictions.mean(axis=1))

    @classmethod
    @abstractmethod
    def example(cls, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Synthetic label columns, for the conformance kit."""
